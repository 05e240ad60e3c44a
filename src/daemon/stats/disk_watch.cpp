#include "daemon/stats/disk_watch.hpp"

#include <sys/statvfs.h>

namespace idslb {
namespace {

// By what any user may take: on ext4, root's count includes blocks that no file can have.
std::string find_full_disk(const std::vector<std::string>& folders) {
    constexpr uint64_t least_room = 1 << 20;
    for (const std::string& folder : folders) {
        struct statvfs disk{};
        if (statvfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0) continue;
        if (disk.f_bavail * disk.f_frsize <= std::min(least_room, disk.f_blocks * disk.f_frsize / 100) ||
            (disk.f_files != 0 && disk.f_ffree == 0))
            return "the disk of " + folder + " is full, so Suricata's alerts are being lost or soon will be";
    }
    return "";
}

}  // namespace

DiskWatch::DiskWatch(EventLoop& loop, const Settings& settings) : settings_(settings), asking_(loop) {
    if (!settings.suricata.launch) return;
    timer_ = loop.every(500 * millisecond, [this] { ask(); });
    ask();
}

void DiskWatch::ask() {
    if (asked_at_) return;
    asked_at_ = monotonic_time();
    std::vector<std::string> folders(settings_.suricata.instances);
    for (unsigned instance = 0; instance < folders.size(); ++instance)
        folders[instance] = settings_.suricata.logs_of(instance);
    const auto answer = std::make_shared<std::string>();
    const auto take_answer = [this, answer] {
        problem_ = *answer;
        asked_at_.reset();
    };
    asking_.run([answer, folders] { *answer = find_full_disk(folders); }, take_answer,
                [this](const std::exception&) { asked_at_.reset(); });
}

std::string DiskWatch::problem() const {
    if (asked_at_ && monotonic_time() - *asked_at_ > 3 * second)
        return "the disk of Suricata's logs does not answer";
    return problem_;
}

}  // namespace idslb
