#include "wire/wire_notes.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "api/protocol.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace idslb {
namespace {

std::string this_namespace() {
    return std::filesystem::read_symlink("/proc/self/ns/net");
}

}  // namespace

// No appliance's name has a dot.
WireNotes::WireNotes(const std::string& appliance) : path_(runtime_path(appliance + ".wire")) {}

bool WireNotes::exist() const {
    return access(path_.c_str(), F_OK) == 0;
}

bool WireNotes::are_from_here() const {
    const std::string noted = read_line(path_ + "/namespace");
    return noted.empty() || noted == this_namespace();
}

bool WireNotes::take_lock(int flags) {
    for (const std::string& folder : {std::string(IDSLB_RUNTIME_ROOT), path_}) {
        if (mkdir(folder.c_str(), 0755) != 0 && errno != EEXIST) throw_errno("cannot make " + folder);
        chmod(folder.c_str(), 0755);
    }
    Fd file(::open((path_ + "/lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (!file) throw_errno("cannot lock " + path_);
    if (TEMP_FAILURE_RETRY(flock(file.get(), flags)) != 0) return false;
    lock_ = std::move(file);
    std::ofstream(path_ + "/namespace") << this_namespace() << '\n';
    return true;
}

void WireNotes::lock() {
    if (!take_lock(LOCK_EX)) throw_errno("cannot lock " + path_);
}

bool WireNotes::try_lock() {
    return take_lock(LOCK_EX | LOCK_NB);
}

void WireNotes::remove() const {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

// One write of a fixed size, so that a kill cannot leave half of it. The wall clock may jump after a boot.
void WireNotes::note_inspecting() const {
    const Nanoseconds now = read_clock(CLOCK_BOOTTIME);
    const Fd file(::open((path_ + "/since").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
    std::ignore = write(file.get(), &now, sizeof now);  // without it, the time is unknown
}

std::optional<Nanoseconds> WireNotes::time_uninspected() const {
    Nanoseconds since = 0;
    const Fd file(::open((path_ + "/since").c_str(), O_RDONLY | O_CLOEXEC));
    if (read(file.get(), &since, sizeof since) != sizeof since) return std::nullopt;
    const Nanoseconds now = read_clock(CLOCK_BOOTTIME);
    return now - std::min(since, now);
}

void WireNotes::forget_time() const {
    ::unlink((path_ + "/since").c_str());
}

bool WireNotes::is_cut() const {
    return access((path_ + "/cut").c_str(), F_OK) == 0;
}

void WireNotes::note_cut(bool is_cut) const {
    const std::string mark = path_ + "/cut";
    if (!is_cut) {
        ::unlink(mark.c_str());
    } else if (!std::ofstream(mark)) {
        throw_errno("cannot write " + mark);
    }
}

}  // namespace idslb
