#include "daemon/snapshot_sources.hpp"

namespace idslb {
namespace {

bool workers_have_dedicated_cpus(const Settings& settings, const CorePlan& plan) {
    if (!plan.workers_have_own_cpus) return false;
    // Workers that a reload has added share the CPUs of the first ones.
    if (settings.suricata.workers() > plan.workers.size()) return false;
    return std::ranges::none_of(plan.workers, [&plan](const std::vector<unsigned>& cpus) {
        return std::ranges::find_first_of(cpus, plan.control) != cpus.end();
    });
}

Nanoseconds freeze_timeout_of(const SnapshotSources& sources) {
    // Packets that can wait lose nothing by a slow worker.
    if (sources.queues.is_paced) return 0;
    if (sources.settings.failure.freeze_timeout) return *sources.settings.failure.freeze_timeout;
    return workers_have_dedicated_cpus(sources.settings, sources.plan) ? 50 * millisecond : second;
}

}  // namespace

// A worker that was added later shares the CPUs, and so the links, of an original one.
WorkerPlaces place_workers(std::vector<uint8_t> slots, const QueuePlan& queues, BalanceKey key,
                           unsigned first_workers) {
    const std::vector<uint8_t> all = numbers_below(slots.size());
    WorkerPlaces places{std::move(slots), {}};
    for (size_t link = 0; link < queues.owners.size(); ++link) {
        std::vector<uint8_t> near = all;
        std::erase_if(near, [&](uint8_t worker) {
            return std::ranges::count(queues.link_workers[link], worker % first_workers) == 0;
        });
        places.groups.push_back(
            std::make_shared<WorkerGroups>(near.empty() ? all : near, queues.owners[link], key));
    }
    return places;
}

SnapshotSources::SnapshotSources(const Settings& running, const CorePlan& core_plan,
                                 const QueuePlan& queue_plan, uint64_t secret)
    : settings(running),
      plan(core_plan),
      queues(queue_plan),
      table_secret(secret),
      first_workers(running.suricata.workers()),
      workers(place_workers(numbers_below(first_workers), queue_plan, running.balance.key, first_workers)),
      tracks_vlans(!running.removes_duplicates()) {}

Snapshot make_snapshot(const SnapshotSources& sources) {
    const Settings& settings = sources.settings;
    Snapshot snapshot{
        {.parser = Parser(settings.balance.tunnels, sources.table_secret, sources.tracks_vlans)},
        PlacementHash(settings.balance.key, settings.balance.seed.value_or(0))};
    snapshot.mode = settings.mode;
    snapshot.failure = settings.failure;
    snapshot.timeouts = settings.flows.timeouts;
    snapshot.logs_events = !settings.event_log.empty();
    snapshot.freeze_timeout = freeze_timeout_of(sources);

    snapshot.misses_packets = !sources.queues.is_paced;
    snapshot.has_sides = sources.queues.is_on_a_wire;
    snapshot.adopt_until = sources.adopt_until;
    snapshot.earlier = sources.earlier_verdicts;

    snapshot.rules = sources.rules.rules;
    snapshot.commands = sources.rules.commands;
    snapshot.enforcing = sources.rules.enforcing;

    snapshot.slots = sources.workers.slots;
    snapshot.groups = sources.workers.groups;
    snapshot.worker_timeouts = sources.worker_timeouts;
    return snapshot;
}

}  // namespace idslb
