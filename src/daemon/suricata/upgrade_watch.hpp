#pragma once

#include "base/event_loop.hpp"
#include "daemon/suricata/suricata_process.hpp"

namespace idslb {

// When Suricata, the plugin or DPDK changes on disk, tries whether a new worker could still attach.
class UpgradeWatch : Pinned {
public:
    UpgradeWatch(EventLoop& loop, const Settings& settings, const RuntimeFolder& folder);

    const std::string& problem() const { return problem_; }  // empty if none

private:
    std::string look_at_files() const;
    void check();

    const Settings& settings_;
    const RuntimeFolder& folder_;
    std::string tried_;
    std::string last_seen_;
    std::string problem_;
    std::unique_ptr<SuricataProcess> trial_;
    Nanoseconds trial_deadline_ = 0;
    EventLoop::Subscription checking_;
};

}  // namespace idslb
