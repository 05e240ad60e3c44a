// The parts of the status document that tell of workers, and the health that follows from them.

#include "base/text.hpp"
#include "base/json.hpp"
#include "daemon/stats/status.hpp"

#include <fmt/core.h>

namespace idslb {

namespace {

using Process = Roster::Process;

std::string_view state_of(const Process* process, unsigned thread, const SeatReading& seat) {
    if (process == nullptr) return "absent";
    if (seat.cut_off) return "cut_off";
    if (seat.frozen) return "frozen";
    if (process->dismissed || process->threads[thread] == Roster::ThreadState::leaving) return "leaving";
    if (process->role == Roster::Role::draining) return "draining";
    if (process->role == Roster::Role::successor || process->threads[thread] == Roster::ThreadState::starting)
        return "starting";
    return seat.open ? "ready" : "leaving";
}

void add_process(Json& status, const Sensor& sensor, const Readings& readings, unsigned instance,
                 const Process* process) {
    const Seating::Seats& seats =
        process != nullptr ? process->seats : sensor.roster.seating().home(instance);
    const Json pid = process != nullptr ? Json(process->pid) : Json();
    std::string_view state = "ready";
    for (unsigned thread = 0; thread < seats.size(); ++thread) {
        const SeatReading& seat = readings.seats[seats[thread]];
        if (state == "ready") state = state_of(process, thread, seat);
        status["workers"].push_back({{"instance", instance},
                                     {"thread", thread},
                                     {"pid", pid},
                                     {"state", state_of(process, thread, seat)},
                                     {"packets", seat.inspected},
                                     {"missed", seat.missed},
                                     {"loans", seat.loans}});
    }
    Json entry{{"instance", instance},
               {"pid", pid},
               {"state", state},
               {"rules_loaded", process != nullptr ? process->rules_loaded : 0},
               {"rules_failed", process != nullptr ? process->rules_failed : 0},
               {"restarts", sensor.supervisor.restarts(instance)}};
    if (state == "draining") entry["connections"] = sensor.rollover.connections_of(*process);
    status["instances"].push_back(entry);
}

}  // namespace

void add_workers(Json& status, const Sensor& sensor, const Readings& readings) {
    for (unsigned instance = 0; instance < sensor.settings.suricata.instances; ++instance)
        add_process(status, sensor, readings, instance, sensor.roster.find(instance));
    for (const Process& process : sensor.roster.processes()) {
        if (process.role != Roster::Role::current)
            add_process(status, sensor, readings, process.instance, &process);
    }
}

Json make_health(const Sensor& sensor, const Readings& readings) {
    std::vector<std::string> problems;
    if (!sensor.rules.enforcing())
        problems.emplace_back(
            "ENFORCEMENT IS OFF: every packet is forwarded. Turn it on with: idslbctl enforce on");

    const std::vector<uint8_t>& seats = sensor.datapath.snapshot().seats;
    const auto ready =
        std::ranges::count_if(seats, [&readings](uint8_t seat) { return readings.seats[seat].open; });
    if (ready != std::ssize(seats))
        problems.push_back(fmt::format("{} of {} worker threads are not inspecting",
                                       std::ssize(seats) - ready, seats.size()));
    const SuricataSettings& suricata = sensor.settings.suricata;
    for (const Process& process : sensor.roster.processes()) {
        const bool inspects = process.role == Roster::Role::current && process.is_ready();
        if (inspects && process.rules_loaded == 0 && suricata.expects_rules())
            problems.push_back(fmt::format("instance {} has no rules, so it detects nothing. See {}",
                                           process.instance, suricata.console_of(process.instance)));
    }
    bool forwarding = !sensor.stopping &&
                      (ready != 0 || sensor.settings.failure.pass_when_down || !sensor.rules.enforcing());

    const auto& ports = sensor.datapath.wiring().ports;
    for (size_t port = 0; port < ports.size(); ++port) {
        if (ports[port].port->link_is_up()) continue;
        problems.push_back(fmt::format(
            "port \"{}\" {}", sensor.settings.ports[port].name,
            sensor.links.holds_down(port) ? "is held down until its peer has a link" : "has no link"));
        forwarding = false;
    }
    if (const Recorder* recorder = sensor.datapath.copies().recorder();
        recorder != nullptr && !recorder->report().problem.empty())
        problems.push_back(recorder->report().problem);
    if (!sensor.upgrades.problem().empty()) problems.push_back(sensor.upgrades.problem());
    return {{"state", !forwarding ? "failed" : problems.empty() ? "ok" : "degraded"}, {"problems", problems}};
}

}  // namespace idslb
