#include "control/status.hpp"

#include <unistd.h>

#include "control/json.hpp"

namespace idslb {
namespace {

double seconds(Nanoseconds time) {
    const uint64_t milliseconds = time / millisecond;
    return static_cast<double>(milliseconds) / 1000;
}

void add_outcomes(Json& status, const Counters& counters) {
    Json outcomes = Json::object();
    Json causes = Json::object();
    for (size_t outcome = 0; outcome < outcome_names.size(); ++outcome) {
        uint64_t total = 0;
        Json by_cause = Json::object();
        for (size_t cause = 0; cause < cause_names.size(); ++cause) {
            const uint64_t count =
                counters.fates[Fate(static_cast<Outcome>(outcome), static_cast<Cause>(cause)).index()];
            total += count;
            if (count != 0 && cause != 0) by_cause[cause_names[cause]] = count;
        }
        outcomes[outcome_names[outcome]] = total;
        if (static_cast<Outcome>(outcome) > Outcome::inspected_drop)
            causes[outcome_names[outcome]] = by_cause;
    }
    status["outcomes"] = outcomes;
    status["causes"] = causes;
}

Json describe_workers(const Sensor& sensor, const Readings& readings) {
    Json workers = Json::array();
    for (const WorkerStatus& worker : sensor.roster.status(readings)) {
        workers.push_back({{"instance", worker.instance},
                           {"thread", worker.thread},
                           {"pid", worker.pid != 0 ? Json(worker.pid) : Json()},
                           {"state", worker.state},
                           {"packets", worker.packets},
                           {"missed", worker.missed},
                           {"loans", worker.loans}});
    }
    return workers;
}

Json describe_ports(const Sensor& sensor, const Counters& counters) {
    Json ports = Json::array();
    for (size_t i = 0; i < sensor.settings.ports.size(); ++i) {
        const PortSettings& settings = sensor.settings.ports[i];
        const Wiring::PortWiring& wired = sensor.datapath.wiring().ports[i];
        const PortCounters device = wired.port->counters();
        ports.push_back({{"name", settings.name},
                         {"device", settings.device},
                         {"driver", wired.port->traits().driver},
                         {"link", sensor.settings.links[settings.link]},
                         {"up", wired.port->link_is_up()},
                         {"mtu", wired.port->traits().mtu},
                         {"rx_queues", wired.pollers.size()},
                         {"tx_queues", wired.senders.size()},
                         {"received", counters.received[i]},
                         {"transmitted", counters.transmitted[i]},
                         {"rx_missed", device.rx_missed},
                         {"rx_errors", device.rx_errors},
                         {"rx_no_mbuf", device.rx_no_mbuf},
                         {"tx_errors", device.tx_errors}});
    }
    return ports;
}

Json describe_flows(const FlowCensus& census) {
    const auto in = [&census](FlowState state) { return census.by_state[static_cast<size_t>(state)]; };
    const uint64_t capacity = std::accumulate(census.by_state.begin(), census.by_state.end(), uint64_t{0});
    return {
        {"capacity", capacity},        {"tracked", capacity - in(FlowState::unused)-in(FlowState::retired)},
        {"openings", census.openings}, {"orphaned", in(FlowState::orphaned)},
        {"created", census.created},   {"openings_evicted", census.openings_evicted}};
}

Json describe_cores(const Sensor& sensor, const Readings& readings) {
    Json cores = Json::array();
    for (size_t i = 0; i < sensor.plan.threads.size(); ++i) {
        const ThreadPlan& thread = sensor.plan.threads[i];
        cores.push_back({{"cpu", thread.cpu},
                         {"rx", thread.receives},
                         {"tx", thread.transmits},
                         {"busy_seconds", seconds(readings.busy_times[i])}});
    }
    return cores;
}

}  // namespace

Json make_status(Sensor& sensor) {
    const Readings readings = sensor.datapath.read();
    Json status{{"name", sensor.settings.name},
                {"mode", mode_names.at(static_cast<size_t>(sensor.settings.mode))},
                {"version", IDSLB_VERSION},
                {"pid", getpid()},
                {"uptime_seconds", seconds(monotonic_time() - sensor.started)},
                {"received", readings.received},
                {"in_flight", readings.in_flight}};
    add_outcomes(status, readings.counters);
    status["workers"] = describe_workers(sensor, readings);
    status["ports"] = describe_ports(sensor, readings.counters);
    status["flows"] = describe_flows(readings.flows);
    for (size_t i = 0; i < event_names.size(); ++i)
        status["events"][event_names[i]] = readings.counters.events[i];
    for (size_t i = 1; i < defect_names.size(); ++i)
        status["malformed"][defect_names[i]] = readings.counters.defects[i];
    status["cores"] = describe_cores(sensor, readings);
    for (const auto& [node, pool] : sensor.datapath.pools()) {
        status["mempools"].push_back({{"node", node}, {"size", pool->size()}, {"in_use", pool->in_use()}});
    }
    status["seed"] =
        std::to_string(sensor.settings.balance.seed.value_or(0));  // too large for some JSON readers
    return status;
}

std::string make_status_text(Sensor& sensor) {
    return to_text(make_status(sensor));
}

}  // namespace idslb
