#pragma once

#include "datapath/datapath.hpp"

namespace idslb {

struct RulesInForce {
    RuleSet rules{};  // the orders, and then the config's rules
    std::vector<PendingCommand> commands{};
    bool enforcing = true;
};

// Which workers get new flows. Its tables are slow to build, so snapshots share them.
struct WorkerPlaces {
    std::vector<uint8_t> slots;                               // by worker
    std::vector<std::shared_ptr<const WorkerGroups>> groups;  // by link
};

// `first_workers` is how many workers the plans were made for.
WorkerPlaces place_workers(std::vector<uint8_t> slots, const QueuePlan& queues, BalanceKey key,
                           unsigned first_workers);

// All that a snapshot is made of.
struct SnapshotSources {
    // As they are at the start.
    SnapshotSources(const Settings& running, const CorePlan& core_plan, const QueuePlan& queue_plan,
                    uint64_t secret);

    const Settings& settings;
    const CorePlan& plan;
    const QueuePlan& queues;
    uint64_t table_secret;
    unsigned first_workers;
    WorkerPlaces workers;
    RulesInForce rules;
    bool tracks_vlans;
    idslb_flow_timeouts worker_timeouts{};
    Nanoseconds adopt_until = 0;
    std::shared_ptr<const EarlierVerdicts> earlier_verdicts;
};

// The only code that builds a snapshot. It reads nothing else, and changes nothing.
Snapshot make_snapshot(const SnapshotSources& sources);

}  // namespace idslb
