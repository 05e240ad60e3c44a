// The parts of the status document that tell of workers.

#include "base/json.hpp"
#include "daemon/stats/status.hpp"

namespace idslb {

namespace {

using Process = WorkerRegistry::Process;

std::string_view state_of(const Process* process, unsigned thread, const Stats& stats) {
    if (process == nullptr) return "absent";
    const WorkerState state = process->seen_state(thread, stats.slots);
    return name_of(process->dismissed && state <= WorkerState::ready ? WorkerState::leaving : state,
                   process->role);
}

void add_process(Json& status, const StatusSources& sources, const Stats& stats, unsigned instance,
                 const Process* process) {
    const WorkerManager& workers = sources.workers;
    const Slots& slots =
        process != nullptr ? process->slots : workers.registry().slot_table().slots_of_instance(instance);
    const Json pid = process != nullptr ? Json(process->pid) : Json();
    std::string_view state = "ready";
    for (unsigned thread = 0; thread < slots.size(); ++thread) {
        const SlotStats& slot = stats.slots[slots[thread]];
        if (state == "ready") state = state_of(process, thread, stats);
        status["workers"].push_back(
            {{"instance", instance},
             {"thread", thread},
             {"pid", pid},
             {"state", state_of(process, thread, stats)},
             {"packets", slot.inspected},
             {"bytes", slot.bytes},
             {"missed", slot.missed},
             {"in_flight", slot.in_flight},
             {"busy_seconds", seconds(busy_time(stats.slot_loads[slots[thread]]))},
             {"busy_percent", sources.recent_stats.busy_percent_of(slots[thread], stats)}});
    }
    Json entry{{"instance", instance},
               {"pid", pid},
               {"state", state},
               {"rules_loaded", process != nullptr ? process->rules_loaded : 0},
               {"rules_failed", process != nullptr ? process->rules_failed : 0},
               {"restarts", workers.supervisor().restarts(instance)}};
    if (state == "draining") entry["connections"] = workers.rolling_restart().connections_of(*process);
    status["instances"].push_back(entry);
}

}  // namespace

void add_workers(Json& status, const StatusSources& sources, const Stats& stats) {
    const WorkerManager& workers = sources.workers;
    for (unsigned instance = 0; instance < workers.registry().slot_table().instances(); ++instance)
        add_process(status, sources, stats, instance, workers.registry().find(instance));
    for (const Process& process : workers.registry().processes()) {
        if (process.role != WorkerRegistry::Role::current)
            add_process(status, sources, stats, process.instance, &process);
    }
}

}  // namespace idslb
