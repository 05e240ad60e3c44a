#pragma once

#include <functional>
#include "base/fd.hpp"
#include "record/block_index.hpp"

namespace idslb {

// One file of a recording, and its index beside it.
class Recording {
public:
    static constexpr const char* suffix = ".pcapng";
    static std::string index_path(const std::string& path) { return path + ".index"; }

    // The paths in `folder` that bear the recorder's kind of name, oldest first.
    static std::vector<std::string> list(const std::string& folder);
    // Nothing if it is gone or not ours. Throws if it may not be read, or is of a later format.
    static std::optional<Recording> open(const std::string& path);

    const pcapng::Header& header() const { return header_; }

    // Visits the entries in order. What the stored index lacks is made from the packets, and
    // stored if the file is closed and we may. Returns where the last whole block ends.
    uint64_t for_each_entry(IndexKeys& keys, const std::function<void(const IndexEntry&)>& visit);
    // The chunk's bytes last until the next call.
    Bytes read(uint64_t offset, size_t length);

private:
    Recording(std::string path, Fd file) : path_(std::move(path)), file_(std::move(file)) {}
    std::optional<IndexEntry> index_chunk(uint64_t offset, IndexKeys& keys);

    std::string path_;
    Fd file_;
    pcapng::Header header_;
    std::vector<uint8_t> buffer_;
};

}  // namespace idslb
