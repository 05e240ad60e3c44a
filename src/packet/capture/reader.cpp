#include "packet/capture/reader.hpp"

#include <pcap/pcap.h>

#include <filesystem>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "packet/capture/link_types.hpp"

namespace idslb {

CaptureReader::CaptureReader(const std::string& path) : path_(path) {
    std::error_code unknown;
    if (std::filesystem::is_directory(path, unknown)) {
        add_folder();
    } else if (Source source{path}; advance(source)) {
        total_bytes_ = std::filesystem::is_regular_file(path, unknown) ? std::filesystem::file_size(path) : 0;
        queue_.emplace(std::pair(source.frame.time, 0), std::move(source));
        files_in_progress_ = 1;
    }
    if (!queue_.empty()) return;
    const std::vector<std::string> causes = warnings();
    throw InputError(causes.empty() ? path + " holds no packet" : join(causes, "; "));
}

// Only files whose times overlap are read at once.
void CaptureReader::add_folder() {
    constexpr size_t most_named = 3;
    std::error_code error;
    std::set<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::directory_iterator(path_, error)) {
        if (entry.is_regular_file() && !entry.path().filename().string().starts_with('.'))
            files.insert(entry.path());
    }
    if (error) throw InputError(fmt::format("cannot read the folder {}: {}", path_, error.message()));
    for (const std::filesystem::path& file : files) {
        const auto skipped = skipped_;
        Source source{file};
        if (!advance(source)) continue;
        skipped_ = skipped;  // they will be read again
        const uint64_t size = std::filesystem::file_size(file);
        total_bytes_ += size;
        queue_.emplace(std::pair(source.frame.time, queue_.size()), Source{file, size});
    }
    if (const size_t count = problems_.size(); count > most_named) {
        problems_.resize(most_named);
        problems_.push_back(
            fmt::format("{} more files in {} could not be read either", count - most_named, path_));
    }
}

// The first few keep their descriptors, so that a rotation cannot take them away in the middle.
void CaptureReader::open(Source& source) const {
    constexpr size_t most_kept = 64;
    source.file = std::make_unique<CaptureFile>(
        source.path, files_in_progress_ < most_kept ? StoredFile::Descriptor::kept
                                                    : StoredFile::Descriptor::opened_for_each_read);
}

bool CaptureReader::advance(Source& source) {
    try {
        if (!source.file) open(source);
        while (const auto packet = source.file->next()) {
            ++source.packets;
            const CapturedFrame& read = packet->frame;
            if (const auto bytes = as_ethernet(packet->link_type, read.bytes, source.buffer)) {
                const size_t cut = read.wire_length - std::min<size_t>(read.wire_length, read.bytes.size());
                source.frame = {bytes->first(std::min<size_t>(bytes->size(), CapturedFrame::longest)),
                                read.time,
                                static_cast<uint32_t>(std::min<size_t>(bytes->size() + cut, UINT32_MAX))};
                return true;
            }
            ++skipped_[packet->link_type];
        }
    } catch (const InputError& error) {
        problems_.push_back(
            source.packets == 0
                ? fmt::format(
                      "cannot read the capture {}: {}. Give a pcap or pcapng file, which may be gzipped",
                      source.path, error.what())
                : fmt::format("{} is cut short or damaged after {} packets ({}); the rest was skipped",
                              source.path, source.packets, error.what()));
    }
    return false;
}

std::optional<CapturedFrame> CaptureReader::next() {
    while (!queue_.empty() && (std::exchange(first_was_given_, false) || !queue_.begin()->second.file)) {
        auto node = queue_.extract(queue_.begin());
        if (!node.mapped().file) ++files_in_progress_;
        if (advance(node.mapped())) {
            node.key().first = node.mapped().frame.time;
            queue_.insert(std::move(node));
        } else {
            --files_in_progress_;
            finished_bytes_ += node.mapped().size;
        }
    }
    if (queue_.empty()) return std::nullopt;
    if (frames_++ % 1024 == 0) report_progress();
    first_was_given_ = true;
    const CapturedFrame& frame = queue_.begin()->second.frame;
    snapped_ += frame.bytes.size() < frame.wire_length ? 1 : 0;
    return frame;
}

void CaptureReader::report_progress() {
    constexpr Nanoseconds interval = 3 * second;
    const Nanoseconds now = monotonic_time();
    if (now < next_report_ || std::exchange(next_report_, now + interval) == 0) return;
    uint64_t done = finished_bytes_;
    for (const auto& [order, source] : queue_) done += source.file ? source.file->position() : 0;
    log::info(
        "read {} packets of {}{}", frames_ - 1, path_,
        total_bytes_ == 0 ? "" : fmt::format(", {}%", std::min<uint64_t>(100 * done / total_bytes_, 99)));
}

std::string CaptureReader::describe_skipped() const {
    std::vector<std::string> parts;
    parts.reserve(skipped_.size());
    for (const auto& [type, count] : skipped_)
        parts.push_back(fmt::format("{} of type {}", count,
                                    pcap_datalink_val_to_description_or_dlt(static_cast<int>(type))));
    return fmt::format(
        "{} has packets that cannot be read: {}. Capture Ethernet, Linux cooked, raw IP, loopback or PPP",
        path_, join(parts, ", "));
}

std::vector<std::string> CaptureReader::warnings() const {
    std::vector<std::string> all = problems_;
    if (!skipped_.empty()) all.push_back(describe_skipped());
    if (snapped_ != 0)
        all.push_back(
            fmt::format("{} packets were cut short by the capture's snap length, so they count as malformed. "
                        "Capture again with -s 0.",
                        snapped_));
    return all;
}

bool would_overwrite(const std::string& output, const std::string& input) {
    std::error_code absent;
    const std::filesystem::path file = std::filesystem::canonical(output, absent);
    return std::filesystem::equivalent(file, input, absent) ||
           std::filesystem::equivalent(file.parent_path(), input, absent);
}

}  // namespace idslb
