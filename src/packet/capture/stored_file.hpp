#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "base/pinned.hpp"

struct z_stream_s;

namespace idslb {

// The bytes of a file, unzipped if it is gzipped. "-" is standard input.
// zlib's own gzread() needs a descriptor throughout, and a folder may have more files than we may hold open.
class StoredFile : Pinned {
public:
    enum class Descriptor : uint8_t { kept, opened_for_each_read };

    // Throws InputError, with the cause alone.
    StoredFile(std::string path, Descriptor descriptor);
    ~StoredFile();

    // As read(2). A gzipped file that is damaged or cut short gives EBADMSG.
    ssize_t read(std::span<uint8_t> out);
    uint64_t position() const { return position_; }

private:
    ssize_t read_more();
    bool has_gzip_header();
    ssize_t copy_to(std::span<uint8_t> out);
    ssize_t unzip_to(std::span<uint8_t> out);

    std::string path_;
    Fd kept_;
    uint64_t position_ = 0;
    std::vector<uint8_t> buffer_;
    std::span<uint8_t> unused_;  // in the buffer
    std::unique_ptr<z_stream_s> zip_;
    bool member_has_ended_ = false;
};

}  // namespace idslb
