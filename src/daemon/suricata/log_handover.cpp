#include "daemon/suricata/log_handover.hpp"

#include <fmt/chrono.h>

#include <sys/stat.h>
#include <filesystem>
#include <set>

#include "base/log.hpp"

namespace idslb {

namespace fs = std::filesystem;

void hand_over_logs(const std::string& home, SuricataProcess* old, SuricataProcess& next) {
    const fs::path staging = next.log_dir();
    const fs::path retired =
        fs::path(home) / fmt::format("retired-{:%Y%m%dT%H%M%SZ}-{}", fmt::gmtime(time(nullptr)),
                                     old != nullptr ? old->pid() : next.pid());
    try {
        fs::create_directory(retired, home);
        if (struct stat owner{};
            stat(staging.c_str(), &owner) == 0 && lchown(retired.c_str(), owner.st_uid, owner.st_gid) != 0)
            log::warning("cannot give {} to suricata.user", retired.string());
        if (old != nullptr) old->point_logs_at(retired);
        const std::vector<fs::path> files{fs::directory_iterator(staging), {}};
        for (const fs::path& file : files) {
            const fs::path place = home / file.filename();
            if (fs::exists(fs::symlink_status(place))) fs::rename(place, retired / file.filename());
            fs::rename(file, place);
        }
        next.point_logs_at(home);
        fs::remove(staging);
    } catch (const fs::filesystem_error& error) {
        log::warning("the new Suricata's logs stay in {}: {}", staging.string(), error.what());
    }
}

void prune_retired_logs(const std::string& home, unsigned keep, const std::vector<std::string>& in_use) {
    std::set<fs::path> folders;  // their names sort by time
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(home, absent)) {
        if (entry.path().filename().string().starts_with("retired-") &&
            fs::is_directory(entry.symlink_status()))
            folders.insert(entry);
    }
    for (; folders.size() > keep; folders.erase(folders.begin())) {
        const fs::path& folder = *folders.begin();
        if (std::ranges::count(in_use, folder.string()) != 0) continue;
        for (const fs::path& file : std::vector<fs::path>(fs::directory_iterator(folder), {}))
            unlink(file.c_str());
        rmdir(folder.c_str());
    }
}

}  // namespace idslb
