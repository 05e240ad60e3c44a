#pragma once

#include "base/json_fwd.hpp"
#include "daemon/event_log.hpp"
#include "daemon/rule_manager.hpp"
#include "daemon/stats/headroom_watch.hpp"
#include "daemon/stats/health.hpp"
#include "daemon/stats/recent_stats.hpp"
#include "daemon/workers/worker_manager.hpp"

namespace idslb {

struct StatusSources {
    const Settings& settings;
    const CorePlan& plan;
    const Datapath& datapath;
    const WorkerManager& workers;
    const RuleManager& rules;
    const EventLog& event_log;
    const RecentStats& recent_stats;
    const HeadroomWatch& headroom;
    Nanoseconds started;
    bool is_tracing;
};

// The status document; docs/counters.md describes each field.
Json make_status(const StatusSources& sources, const Stats& stats, const Health& health);

void add_workers(Json& status, const StatusSources& sources, const Stats& stats);

// To the millisecond.
double seconds(Nanoseconds time);

}  // namespace idslb
