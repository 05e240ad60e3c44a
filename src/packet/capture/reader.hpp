#pragma once

#include <map>

#include "packet/capture/file.hpp"

namespace idslb {

// Reads a capture file, or the files of a folder in the order of their packets' times, as Ethernet frames.
// Logs its progress if that takes long.
class CaptureReader {
public:
    // Throws InputError unless there is at least one frame to read.
    explicit CaptureReader(const std::string& path);

    // The frame's bytes last until the next call.
    std::optional<CapturedFrame> next();

    // What was damaged, cut short or left out so far.
    std::vector<std::string> warnings() const;

private:
    struct Source {
        std::string path;
        uint64_t size = 0;
        uint64_t packets = 0;
        std::unique_ptr<CaptureFile> file{};  // opened when its turn has come
        std::vector<uint8_t> buffer{};
        CapturedFrame frame{};
    };
    // By the time of the next frame, and then in the order of the files' names.
    using Queue = std::map<std::pair<Nanoseconds, size_t>, Source>;

    void add_folder();
    void open(Source& source) const;
    bool advance(Source& source);
    void report_progress();
    std::string describe_skipped() const;

    std::string path_;
    Queue queue_;
    size_t files_in_progress_ = 0;
    bool first_was_given_ = false;
    std::vector<std::string> problems_;
    std::map<uint32_t, uint64_t> skipped_;  // packets, by link type
    uint64_t frames_ = 0;
    uint64_t snapped_ = 0;
    uint64_t total_bytes_ = 0;
    uint64_t finished_bytes_ = 0;
    Nanoseconds next_report_ = 0;
};

// Whether writing `output` would overwrite the file `input`, or a file in the folder `input`.
bool would_overwrite(const std::string& output, const std::string& input);

}  // namespace idslb
