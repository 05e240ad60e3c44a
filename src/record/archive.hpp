#pragma once

#include <deque>

#include "base/pinned.hpp"
#include "config/settings.hpp"
#include "record/recording.hpp"

namespace idslb {

// A chunk of packets on its way to the disk.
struct Chunk {
    struct alignas(pcapng::alignment) Buffer : std::array<uint8_t, IndexEntry::max_bytes> {};

    uint8_t* bytes;  // in a Buffer
    IndexEntry entry{};
    uint64_t packets = 0;
};

// A folder of a recording: appends to it, rotates its files and deletes the oldest. For one thread.
class Archive : Pinned {
public:
    // Throws InputError if the folder cannot be used, or another appliance records there.
    Archive(const Settings& settings, std::string folder);

    // Takes stock of earlier files, and mends the last if a kill cut it short.
    void adopt_earlier_files();
    // Writes as many as fit the current file, and returns how many. Throws if the disk fails, and
    // leaves the file whole.
    size_t append(std::span<Chunk* const> chunks);
    void apply_limits(uint64_t incoming = 0);

    const std::string& folder() const { return folder_; }
    uint64_t bytes() const { return bytes_; }
    size_t files() const { return files_.size(); }

private:
    struct File {
        std::string path;
        uint64_t bytes;  // with its index
        Nanoseconds last_written;
    };

    void open_folder();
    void remake_lost_folder();
    void start_file();
    void close_file();
    Fd create(const std::string& path) const;
    void note_written(uint64_t bytes);

    std::string folder_;
    RecordSettings limits_;
    pcapng::Header header_;
    TunnelSettings tunnels_;
    std::optional<gid_t> group_;
    Fd folder_lock_;
    std::deque<File> files_;
    uint64_t bytes_ = 0;
    uint64_t next_serial_ = 0;

    Fd file_;
    Fd index_;
    uint64_t file_size_ = 0;
    uint64_t index_size_ = 0;
    Nanoseconds file_started_ = 0;
    bool failing_ = false;
};

}  // namespace idslb
