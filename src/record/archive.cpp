#include "record/archive.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <grp.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace idslb {

namespace {

uint64_t size_on_disk(const std::string& path, Nanoseconds* changed = nullptr) {
    struct stat file{};
    stat(path.c_str(), &file);
    if (changed != nullptr) *changed = static_cast<Nanoseconds>(file.st_mtim.tv_sec + 1) * second;
    return static_cast<uint64_t>(file.st_size);
}

// A short write means a full disk.
void write_whole(const Fd& file, const std::vector<iovec>& parts, uint64_t offset, uint64_t size) {
    errno = ENOSPC;
    if (pwritev(file.get(), parts.data(), static_cast<int>(parts.size()), static_cast<off_t>(offset)) !=
        static_cast<ssize_t>(size))
        throw std::runtime_error(error_text());
}

}  // namespace

Archive::Archive(const Settings& settings, std::string folder)
    : folder_(std::move(folder)),
      limits_(*settings.record),
      header_{pcapng::signature(settings.name), {}},
      tunnels_(settings.balance.tunnels) {
    std::ranges::transform(settings.ports, std::back_inserter(header_.ports), &PortSettings::name);
    if (const group* found =
            settings.control_group.empty() ? nullptr : getgrnam(settings.control_group.c_str()))
        group_ = found->gr_gid;

    open_folder();
    std::error_code error;
    if (const auto space = std::filesystem::space(folder_, error); space.capacity < limits_.max_size) {
        log::warning("record.max_size is more than the disk's {}, and recording stops while the disk is full",
                     format_size(space.capacity));
    }
}

void Archive::open_folder() {
    std::error_code error;
    const bool made = std::filesystem::create_directories(folder_, error);
    folder_lock_ = Fd(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!folder_lock_ || access(folder_.c_str(), W_OK) != 0 ||
        (made && (fchmod(folder_lock_.get(), 0750) != 0 ||
                  fchown(folder_lock_.get(), -1, group_.value_or(-1)) != 0))) {
        throw InputError(fmt::format("cannot record in {}: {}. Check record.dir", folder_,
                                     error ? error.message() : error_text()));
    }
    if (flock(folder_lock_.get(), LOCK_EX | LOCK_NB) != 0)
        throw InputError(
            fmt::format("another appliance records in {}. Give each its own record.dir", folder_));
}

// If it was deleted or moved away, the files in it no longer count towards the limits.
void Archive::remake_lost_folder() {
    struct stat held{};
    struct stat named{};
    if (fstat(folder_lock_.get(), &held) == 0 && stat(folder_.c_str(), &named) == 0 &&
        held.st_ino == named.st_ino && held.st_dev == named.st_dev)
        return;
    close_file();
    files_.clear();
    bytes_ = 0;
    open_folder();
    log::warning("{} was gone, so the recorder has made it again", folder_);
}

void Archive::adopt_earlier_files() {
    std::optional<Recording> last;
    for (const std::string& path : Recording::list(folder_)) {
        next_serial_ = parse_number<uint64_t>(split(std::filesystem::path(path).filename().string(), '-')[1])
                           .value_or(0) +
                       1;
        try {
            last = Recording::open(path);
        } catch (const std::exception& error) {
            log::warning("{}", error.what());
            last.reset();
        }
        if (last && last->header().application != header_.application) last.reset();
        if (!last) continue;
        File& file = files_.emplace_back(path, 0, 0);
        bytes_ += file.bytes =
            size_on_disk(path, &file.last_written) + size_on_disk(Recording::index_path(path));
    }
    if (!last) return;
    IndexKeys keys(tunnels_);
    const uint64_t whole = last->for_each_entry(keys, [](const IndexEntry&) {});
    const uint64_t size = size_on_disk(files_.back().path);
    if (whole < size && size - whole < IndexEntry::max_bytes)
        std::filesystem::resize_file(files_.back().path, whole);
}

Fd Archive::create(const std::string& path) const {
    unlink(path.c_str());
    Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file || (group_ && (fchown(file.get(), -1, *group_) != 0 || fchmod(file.get(), 0640) != 0)))
        throw std::runtime_error(error_text());
    return file;
}

// It gets its name only once it has a header, so every file that has one can be opened.
void Archive::start_file() {
    const std::string draft = folder_ + "/.idslb-next";
    const std::string path = fmt::format("{}/idslb-{:010}-{:%Y%m%dT%H%M%SZ}{}", folder_, next_serial_,
                                         fmt::gmtime(time(nullptr)), Recording::suffix);
    std::vector<uint8_t> header = pcapng::write_header(header_);
    const size_t size = header.size();
    header.resize(size + 2 * pcapng::alignment);
    header.resize(pcapng::pad(header.data(), size));

    Fd file = create(draft);
    flock(file.get(), LOCK_EX);
    write_whole(file, {{header.data(), header.size()}}, 0, header.size());
    index_ = create(Recording::index_path(path));
    if (rename(draft.c_str(), path.c_str()) != 0) throw std::runtime_error(error_text());
    fcntl(file.get(), F_SETFL, O_DIRECT);  // where the file system has it

    file_ = std::move(file);
    file_size_ = header.size();
    index_size_ = 0;
    file_started_ = monotonic_time();
    ++next_serial_;
    files_.push_back({path, 0, 0});
    note_written(header.size());
}

void Archive::close_file() {
    file_ = {};
    index_ = {};
}

void Archive::note_written(uint64_t bytes) {
    files_.back().bytes += bytes;
    files_.back().last_written = read_clock(CLOCK_REALTIME);
    bytes_ += bytes;
}

size_t Archive::append(std::span<Chunk* const> chunks) {
    remake_lost_folder();
    // After a failure a small write may still fit, but that is no recovery.
    if (std::exchange(failing_, true) && std::filesystem::space(folder_).available < IndexEntry::max_bytes)
        throw std::runtime_error(error_text(ENOSPC));
    if (struct stat file{}; file_ && (fstat(file_.get(), &file) != 0 || file.st_nlink == 0))
        close_file();  // someone deleted it
    if (index_size_ != 0 && file_size_ + chunks[0]->entry.length > limits_.file_size) close_file();
    if (!file_) start_file();

    std::vector<iovec> data;
    std::vector<iovec> entries;
    uint64_t size = 0;
    for (Chunk* chunk : chunks) {
        if (size != 0 && file_size_ + size + chunk->entry.length > limits_.file_size) break;
        chunk->entry.offset = file_size_ + size;
        chunk->entry.seal();
        data.push_back({chunk->bytes, chunk->entry.length});
        entries.push_back({&chunk->entry, sizeof(IndexEntry)});
        size += chunk->entry.length;
    }
    const uint64_t index_size = entries.size() * sizeof(IndexEntry);
    apply_limits(size + index_size + 4 * pcapng::alignment);
    try {
        write_whole(file_, data, file_size_, size);
        write_whole(index_, entries, index_size_, index_size);
    } catch (const std::exception&) {
        const bool mended = ftruncate(file_.get(), static_cast<off_t>(file_size_)) == 0 &&
                            ftruncate(index_.get(), static_cast<off_t>(index_size_)) == 0;
        if (!mended) close_file();
        throw;
    }
    file_size_ += size;
    index_size_ += index_size;
    note_written(size + index_size);
    failing_ = false;
    return data.size();
}

void Archive::apply_limits(uint64_t incoming) {
    if (incoming == 0 && monotonic_time() - file_started_ >= limits_.file_age) close_file();
    const Nanoseconds now = read_clock(CLOCK_REALTIME);
    while (files_.size() > (file_ ? 1U : 0U)) {
        const File& oldest = files_.front();
        if (bytes_ + incoming <= limits_.max_size &&
            (!limits_.max_age || oldest.last_written + *limits_.max_age > now))
            break;
        unlink(Recording::index_path(oldest.path).c_str());
        unlink(oldest.path.c_str());
        bytes_ -= oldest.bytes;
        files_.pop_front();
    }
}

}  // namespace idslb
