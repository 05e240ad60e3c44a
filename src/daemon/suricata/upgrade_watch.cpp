#include "daemon/suricata/upgrade_watch.hpp"

#include <dlfcn.h>
#include <rte_version.h>
#include <sys/stat.h>

#include "base/log.hpp"

namespace idslb {

UpgradeWatch::UpgradeWatch(EventLoop& loop, const Settings& settings, const RuntimeFolder& folder)
    : settings_(settings), folder_(folder), tried_(look_at_files()) {
    if (settings.suricata.launch) checking_ = loop.every(500 * millisecond, [this] { check(); });
}

std::string UpgradeWatch::look_at_files() const {
    std::vector<std::string> paths = SuricataProcess::program_files(settings_.suricata);
    if (Dl_info dpdk{}; dladdr(rte_version_prefix(), &dpdk) != 0) paths.emplace_back(dpdk.dli_fname);
    std::string marks;
    for (const std::string& path : paths) {
        struct stat file{};
        stat(path.c_str(), &file);
        marks +=
            fmt::format("{} {} {} {};", file.st_ino, file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
    }
    return marks;
}

void UpgradeWatch::check() {
    const auto conclude = [this](const std::string& why) {
        problem_ = why.empty() ? ""
                               : "Suricata, its plugin or DPDK has changed on disk, and a worker that "
                                 "crashed now could not attach again: " +
                                     why;
        trial_.reset();
    };
    if (trial_) {
        if (trial_->has_exited())
            return conclude(trial_->exited_cleanly() ? "" : "it " + trial_->describe_exit());
        if (monotonic_time() > trial_deadline_) conclude("a trial hung");
        return;
    }
    // A package manager may be half way, so the files must first hold still.
    const std::string seen = look_at_files();
    if (std::exchange(last_seen_, seen) != seen || std::exchange(tried_, seen) == seen) return;
    try {
        trial_ = std::make_unique<SuricataProcess>(settings_, folder_, std::nullopt);
        trial_deadline_ = monotonic_time() + 60 * second;
    } catch (const std::exception& error) {
        conclude(error.what());
    }
}

}  // namespace idslb
