#pragma once

#include <optional>
#include <string>

#include "base/fd.hpp"
#include "config/settings.hpp"
#include "control/runtime_folder.hpp"

namespace idslb {

// One Suricata that we started. It is killed if it outlives this object.
class SuricataProcess : Pinned {
public:
    // Throws InputError if the binary, its config or the plugin is missing.
    static void check_installed(const SuricataSettings& settings);

    SuricataProcess(const Settings& settings, const RuntimeFolder& folder, unsigned instance);
    ~SuricataProcess();

    pid_t pid() const { return pid_; }
    int exit_event() const { return pidfd_.get(); }  // readable once it has exited
    void signal(int number) const;

    // Reaps it, if it has exited.
    bool has_exited();
    bool exited_cleanly() const { return status_ == 0; }

    // How it ended, with the errors that it printed.
    std::string describe_exit() const;

private:
    std::string console_path_;
    off_t console_start_ = 0;
    pid_t pid_ = 0;
    Fd pidfd_;
    std::optional<int> status_;
};

}  // namespace idslb
