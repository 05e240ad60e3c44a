#include "record/recording.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace idslb {

std::vector<std::string> Recording::list(const std::string& folder) {
    std::vector<std::string> paths;
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
        // idslb-SERIAL-TIME.pcapng
        const std::string name = entry.path().filename();
        const auto parts = split(name, '-');
        const bool fits = parts.size() == 3 && parts[0] == "idslb" && parts[1].size() == 10 &&
                          parse_number<uint64_t>(parts[1]) && parts[2].size() == 23 && name.ends_with(suffix);
        if (fits && !entry.is_symlink()) paths.push_back(entry.path());
    }
    if (error) throw InputError(fmt::format("cannot read the recording in {}: {}", folder, error.message()));
    std::ranges::sort(paths);
    return paths;
}

std::optional<Recording> Recording::open(const std::string& path) {
    Recording recording(path, Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
    if (!recording.file_ && errno != ENOENT) throw_errno("cannot read " + path);
    const auto header =
        recording.file_ ? pcapng::read_header(recording.read(0, 4 * pcapng::alignment)) : std::nullopt;
    const auto words = split(header ? header->application : std::string_view(), ' ');
    if (words.size() != 5 || words[0] != "dpdk-ids-lb" || words[1] != "recording") return std::nullopt;
    if (parse_number<unsigned>(words[2]) > pcapng::format_version) {
        throw InputError(fmt::format("{} has format {}, and this release reads up to {}. Use a later one",
                                     path, words[2], pcapng::format_version));
    }
    recording.header_ = *header;
    return recording;
}

Bytes Recording::read(uint64_t offset, size_t length) {
    if (buffer_.size() < length) buffer_.resize(length);
    const ssize_t size = pread(file_.get(), buffer_.data(), length, static_cast<off_t>(offset));
    if (size < 0) throw_errno("cannot read " + path_);
    return {buffer_.data(), static_cast<size_t>(size)};
}

std::optional<IndexEntry> Recording::index_chunk(uint64_t offset, IndexKeys& keys) {
    IndexEntry entry;
    entry.offset = offset;
    Bytes rest = read(offset, IndexEntry::max_bytes);
    for (Bytes block = pcapng::take_block(rest); !block.empty(); block = pcapng::take_block(rest)) {
        if (const auto packet = pcapng::read_packet(block)) keys.file(*packet, entry);
        entry.length += block.size();
    }
    entry.seal();
    return entry.length != 0 ? std::optional(entry) : std::nullopt;
}

uint64_t Recording::for_each_entry(IndexKeys& keys, const std::function<void(const IndexEntry&)>& visit) {
    struct stat file{};
    fstat(file_.get(), &file);
    const auto size = static_cast<uint64_t>(file.st_size);
    uint64_t offset = header_.size;
    off_t place = 0;

    const Fd stored(::open(index_path(path_).c_str(), O_RDONLY | O_CLOEXEC));
    std::vector<IndexEntry> entries(32);
    for (bool sound = true; sound;) {
        const ssize_t got = pread(stored.get(), entries.data(), entries.size() * sizeof(IndexEntry), place);
        sound = got >= static_cast<ssize_t>(sizeof(IndexEntry));
        for (const IndexEntry& entry : std::span(entries).first(sound ? got / sizeof(IndexEntry) : 0)) {
            sound = entry.is_sound() && entry.offset == offset && entry.length <= IndexEntry::max_bytes &&
                    offset + entry.length <= size;
            if (!sound) break;
            visit(entry);
            offset += entry.length;
            place += sizeof entry;
        }
    }
    if (offset >= size) return offset;

    // The recorder holds this lock on the file that it writes.
    const bool closed = flock(file_.get(), LOCK_EX | LOCK_NB) == 0;
    const Fd index(closed ? ::open(index_path(path_).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW,
                                   file.st_mode & 0660)
                          : -1);
    bool storing = index && ftruncate(index.get(), place) == 0 &&
                   (fchown(index.get(), file.st_uid, file.st_gid) == 0 || errno == EPERM);
    while (const auto entry = index_chunk(offset, keys)) {
        storing = storing && pwrite(index.get(), &*entry, sizeof *entry, place) == sizeof *entry;
        visit(*entry);
        offset += entry->length;
        place += sizeof *entry;
    }
    if (closed) flock(file_.get(), LOCK_UN);
    if (closed && offset < size) log::warning("{} is cut short or damaged after byte {}", path_, offset);
    return offset;
}

}  // namespace idslb
