#pragma once

#include "daemon/link_watch.hpp"
#include "daemon/stats/recent_stats.hpp"
#include "daemon/reloader.hpp"
#include "daemon/workers/rule_reload.hpp"
#include "daemon/suricata/upgrade_watch.hpp"

namespace idslb {

// The parts of a running appliance, as commands and the status document see them.
struct Sensor {
    Settings& settings;
    const CorePlan& plan;
    const RuntimeFolder& folder;
    EventLoop& loop;
    Datapath& datapath;
    RuleKeeper& rules;

    Nanoseconds started = monotonic_time();
    Roster roster{loop, settings, plan, folder, datapath};
    Supervisor supervisor{loop, settings, folder, !datapath.wiring().replay};
    Rollover rollover{loop, datapath, roster, supervisor};
    RuleReload rule_reload{loop, settings, roster};
    Reloader reloader{*this};
    LinkWatch links{loop, settings, datapath.wiring()};
    UpgradeWatch upgrades{loop, settings, folder};
    Pulse pulse{datapath};
    bool stopping = false;
    std::list<EventLoop::Subscription> errands{};  // of commands that have yet to reply
};

}  // namespace idslb
