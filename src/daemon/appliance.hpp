#pragma once

#include "base/background.hpp"
#include "daemon/bypass_switch.hpp"
#include "daemon/commands/flow_rates.hpp"
#include "daemon/commands/trace.hpp"
#include "daemon/event_log.hpp"
#include "daemon/link_watch.hpp"
#include "daemon/reloader.hpp"
#include "daemon/stats/health.hpp"
#include "daemon/stats/port_losses.hpp"
#include "daemon/stats/recent_stats.hpp"
#include "daemon/suricata/command_socket.hpp"
#include "daemon/suricata/upgrade_watch.hpp"
#include "daemon/workers/rule_reload.hpp"

namespace idslb {

// The parts of a running appliance, as commands and the status document see them.
struct Appliance {
    Settings& settings;
    const CorePlan& plan;
    const RuntimeFolder& folder;
    EventLoop& loop;
    Datapath& datapath;
    FlowScanner& scanner;
    RuleManager& rules;
    BypassSwitch& bypass_switch;

    Nanoseconds started = monotonic_time();
    Background background{loop};
    EventLog event_log{loop, settings, datapath};
    // These two wait for their threads, which may be waiting for a Suricata, so they end after the
    // supervisor.
    YamlFollower yaml{loop, *this};
    CommandSocket command_socket{loop, *this};
    FlowRates flow_rates{loop};
    Trace trace{loop, datapath};
    WorkerRegistry registry{loop, settings, plan, folder, datapath};
    Supervisor supervisor{loop, settings, folder, background, !datapath.queue_map().replay};
    RollingRestart rolling_restart{loop, scanner, registry, supervisor};
    RuleReload rule_reload{loop, settings, registry};
    Reloader reloader{*this};
    LinkWatch links{loop, settings, datapath.queue_map()};
    UpgradeWatch upgrades{loop, settings, folder};
    RecentStats recent_stats{datapath};
    PortLosses port_losses{settings, datapath};
    Health health{*this};
    bool stopping = false;
    bool ports_are_shut = false;
    std::list<EventLoop::Subscription> pending_replies{};  // of commands that have yet to reply
};

}  // namespace idslb
