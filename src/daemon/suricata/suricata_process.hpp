#pragma once

#include <optional>
#include <string>

#include "api/tenant_book.hpp"
#include "base/event_loop.hpp"
#include "base/fd.hpp"
#include "config/settings.hpp"
#include "daemon/workers/worker_process.hpp"
#include "dpdk/runtime_folder.hpp"

namespace idslb {

// One Suricata that we started.
class SuricataProcess final : public WorkerProcess {
public:
    // Throws InputError if the binary, its config or the plugin is missing.
    static void check_installed(const SuricataSettings& settings);
    static void check_yaml_exists(const SuricataSettings& settings);

    // The binary, and every plugin that could go with it.
    static std::vector<std::string> program_files(const SuricataSettings& settings);

    static Launcher launcher(EventLoop& loop, const Settings& settings, const RuntimeFolder& folder,
                             const TenantBook& tenants);

    // With no instance it only tries whether it could attach, and exits.
    SuricataProcess(const Settings& settings, const RuntimeFolder& folder, std::optional<unsigned> instance,
                    const TenantBook& tenants = {});
    ~SuricataProcess() override;

    bool includes(pid_t pid) const override { return getpgid(pid) == pid_; }
    void signal(int number) override;
    bool has_exited() override;
    bool exited_cleanly() const override { return status_ == 0; }
    std::string describe_exit() const override;
    std::string socket_path() const override { return stem_ + "/socket"; }
    void name_socket(const std::string& path) const override;

private:
    std::string stem_;  // of its files in the runtime folder
    std::string console_path_;
    off_t console_start_ = 0;
    pid_t pid_ = 0;
    Fd pidfd_;  // readable once it has exited
    EventLoop::Subscription awaiting_exit_;
    std::optional<int> status_;
};

}  // namespace idslb
