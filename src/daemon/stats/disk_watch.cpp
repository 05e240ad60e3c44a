#include "daemon/stats/disk_watch.hpp"

#include <sys/statvfs.h>

#include <thread>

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

std::string DiskWatch::problem(const std::vector<std::string>& folders) {
    const Nanoseconds waited = monotonic_time() - asked_at_;
    if (answer_.valid() && answer_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
        problem_ = answer_.get();
    if (answer_.valid())
        return waited > 3 * second ? "the disk of Suricata's logs does not answer" : problem_;
    if (waited > second / 2 && !folders.empty()) {
        std::packaged_task question([folders] { return find_full_disk(folders); });
        answer_ = question.get_future();
        asked_at_ = monotonic_time();
        std::thread(std::move(question)).detach();
    }
    return problem_;
}

}  // namespace idslb
