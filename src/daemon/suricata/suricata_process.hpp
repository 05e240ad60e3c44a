#pragma once

#include <optional>
#include <string>

#include "base/fd.hpp"
#include "config/settings.hpp"
#include "dpdk/runtime_folder.hpp"

namespace idslb {

// One Suricata that we started. It is killed if it outlives this object.
class SuricataProcess : Pinned {
public:
    // Throws InputError if the binary, its config or the plugin is missing.
    static void check_installed(const SuricataSettings& settings);

    // The binary, and every plugin that could go with it.
    static std::vector<std::string> program_files(const SuricataSettings& settings);

    // With no instance it only tries whether it could attach, and exits.
    SuricataProcess(const Settings& settings, const RuntimeFolder& folder, std::optional<unsigned> instance,
                    std::string log_dir);
    ~SuricataProcess();

    pid_t pid() const { return pid_; }
    int exit_event() const { return pidfd_.get(); }  // readable once it has exited
    void signal(int number) const;

    // Unless logs are shared, Suricata knows their folder by a link, so the folder can change under it.
    const std::string& log_dir() const { return log_dir_; }
    void point_logs_at(const std::string& log_dir);
    std::string console_path() const {
        return shared_console_.empty() ? log_dir_ + "/console.log" : shared_console_;
    }
    std::string socket_path() const { return stem_ + "/socket"; }
    // Makes `path` lead to its command socket.
    void name_socket(const std::string& path) const;

    // Reaps it, if it has exited.
    bool has_exited();
    bool exited_cleanly() const { return status_ == 0; }

    // How it ended, with the errors that it printed.
    std::string describe_exit() const;

private:
    std::string stem_;  // of its files in the runtime folder
    std::string log_dir_;
    std::string shared_console_;
    off_t console_start_ = 0;
    pid_t pid_ = 0;
    Fd pidfd_;
    std::optional<int> status_;
};

}  // namespace idslb
