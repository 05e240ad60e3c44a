// The parts of the status document that tell of workers, and the health that follows from them.

#include "base/json.hpp"
#include "base/text.hpp"
#include "daemon/stats/status.hpp"

#include <fmt/core.h>

namespace idslb {

namespace {

using Process = WorkerRegistry::Process;

std::string_view state_of(const Process* process, unsigned thread) {
    if (process == nullptr) return "absent";
    const WorkerState state = process->threads[thread];
    return name_of(process->dismissed && state <= WorkerState::ready ? WorkerState::leaving : state,
                   process->role);
}

void add_process(Json& status, const Appliance& appliance, const Stats& stats, unsigned instance,
                 const Process* process) {
    const SlotTable::Slots& slots =
        process != nullptr ? process->slots : appliance.registry.slot_table().slots_of_instance(instance);
    const Json pid = process != nullptr ? Json(process->pid) : Json();
    std::string_view state = "ready";
    for (unsigned thread = 0; thread < slots.size(); ++thread) {
        const SlotStats& slot = stats.slots[slots[thread]];
        if (state == "ready") state = state_of(process, thread);
        status["workers"].push_back({{"instance", instance},
                                     {"thread", thread},
                                     {"pid", pid},
                                     {"state", state_of(process, thread)},
                                     {"packets", slot.inspected},
                                     {"missed", slot.missed},
                                     {"in_flight", slot.in_flight},
                                     {"loans", slot.in_flight}});
    }
    Json entry{{"instance", instance},
               {"pid", pid},
               {"state", state},
               {"rules_loaded", process != nullptr ? process->rules_loaded : 0},
               {"rules_failed", process != nullptr ? process->rules_failed : 0},
               {"restarts", appliance.supervisor.restarts(instance)}};
    if (state == "draining") entry["connections"] = appliance.rolling_restart.connections_of(*process);
    status["instances"].push_back(entry);
}

}  // namespace

void add_workers(Json& status, const Appliance& appliance, const Stats& stats) {
    for (unsigned instance = 0; instance < appliance.settings.suricata.instances; ++instance)
        add_process(status, appliance, stats, instance, appliance.registry.find(instance));
    for (const Process& process : appliance.registry.processes()) {
        if (process.role != WorkerRegistry::Role::current)
            add_process(status, appliance, stats, process.instance, &process);
    }
}

Json make_health(const Appliance& appliance, const Stats& stats) {
    std::vector<std::string> problems;
    if (!appliance.rules.enforcing())
        problems.emplace_back(
            "ENFORCEMENT IS OFF: every packet is forwarded. Turn it on with: idslbctl enforce on");

    const std::vector<uint8_t>& slots = appliance.datapath.snapshot().slots;
    const auto ready =
        std::ranges::count_if(slots, [&stats](uint8_t slot) { return stats.slots[slot].open; });
    if (ready != std::ssize(slots))
        problems.push_back(fmt::format("{} of {} worker threads are not inspecting",
                                       std::ssize(slots) - ready, slots.size()));
    const SuricataSettings& suricata = appliance.settings.suricata;
    for (const Process& process : appliance.registry.processes()) {
        const bool inspects = process.role == WorkerRegistry::Role::current && process.is_ready();
        if (inspects && process.rules_loaded == 0 && suricata.expects_rules())
            problems.push_back(fmt::format("instance {} has no rules, so it detects nothing. See {}",
                                           process.instance, suricata.console_of(process.instance)));
    }
    bool forwarding = !appliance.stopping && (ready != 0 || appliance.settings.failure.pass_when_down ||
                                              !appliance.rules.enforcing());

    const auto& ports = appliance.datapath.queue_map().devices;
    for (size_t port = 0; port < ports.size(); ++port) {
        if (ports[port]->link_is_up()) continue;
        problems.push_back(fmt::format(
            "port \"{}\" {}", appliance.settings.ports[port].name,
            appliance.links.holds_down(port) ? "is held down until its peer has a link" : "has no link"));
        forwarding = false;
    }
    if (const Recorder* recorder = appliance.datapath.copies().recorder();
        recorder != nullptr && !recorder->report().problem.empty())
        problems.push_back(recorder->report().problem);
    if (!appliance.upgrades.problem().empty()) problems.push_back(appliance.upgrades.problem());
    return {{"state", !forwarding ? "failed" : problems.empty() ? "ok" : "degraded"}, {"problems", problems}};
}

}  // namespace idslb
