#include "daemon/stats/status.hpp"

#include <unistd.h>

#include "base/json.hpp"
#include "daemon/stats/lane_status.hpp"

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

Json describe_hardware(const NicAbilities& abilities, const OffloadCounters& counters) {
    return {{"abilities", abilities.names()},  {"rules", counters.rules},
            {"refused", counters.refused},     {"dropped", counters.dropped},
            {"forwarded", counters.forwarded}, {"bytes", counters.bytes}};
}

Json describe_rule(const Rule& rule, const Readings& readings, const Offloader::Report& offload) {
    const RuleCount& software = readings.rules[rule.id];
    const auto hardware =
        offload.rules.contains(rule.id) ? offload.rules.at(rule.id) : Offloader::RuleReport();
    return {{"name", rule.name},
            {"action", action_names.at(static_cast<size_t>(rule.action))},
            {"where", hardware.placed == 0 ? "software"
                      : hardware.whole     ? "hardware"
                                           : "partly"},
            {"nic_rules", hardware.placed},
            {"hits", software.hits},
            {"packets", software.packets + hardware.packets},
            {"bytes", software.bytes + hardware.bytes}};
}

double seconds_until(Nanoseconds time) {
    return seconds(time - std::min(time, monotonic_time()));
}

void add_rules(Json& status, const RuleKeeper& keeper, const Readings& readings,
               const Offloader::Report& offload) {
    status["rules"] = status["orders"] = Json::array();
    for (const Rule& rule : keeper.rules().rules)
        status["rules"].push_back(describe_rule(rule, readings, offload));
    for (const RuleKeeper::Order& order : keeper.orders()) {
        status["orders"].push_back(describe_rule(order.rule, readings, offload));
        status["orders"].back()["seconds_left"] = seconds_until(order.until);
    }
    uint64_t would_drop = 0;
    for (const Outcome outcome : {Outcome::inspected_pass, Outcome::bypassed, Outcome::missed})
        would_drop += readings.counters.fates[Fate(outcome, Cause::enforce_off).index()];
    const auto flips_at = keeper.enforce_flips_at();
    status["enforce"] = {{"on", keeper.enforcing()},
                         {"would_drop", would_drop},
                         {"seconds_left", flips_at ? Json(seconds_until(*flips_at)) : Json()}};
}

void add_copies(Json& status, const Sensor& sensor) {
    Copies& copies = sensor.datapath.copies();
    auto copier = copies.all().begin();
    const auto counts = [&copier](Json entry) {
        entry.update({{"packets", copier->sink().packets.load()}, {"missed", copier->missed()}});
        ++copier;
        return entry;
    };
    status["capture"] = counts({{"clients", copies.live().viewers()}});
    if (const Recorder* recorder = copies.recorder()) {
        const Recorder::Report report = recorder->report();
        status["record"] = counts({{"files", report.files},
                                   {"stored_bytes", report.stored_bytes},
                                   {"cut_off", recorder->cut_off()}});
    }
    status["mirrors"] = Json::array();
    for (const MirrorSettings& mirror : sensor.settings.mirrors)
        status["mirrors"].push_back(counts({{"name", mirror.name}}));
}

Json describe_ports(const Sensor& sensor, const Counters& counters, const Offloader::Report& offload) {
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
        if (const Offloader* offloader = sensor.datapath.offloader())
            ports.back()["hardware"] = describe_hardware(offloader->abilities(i), offload.ports[i]);
    }
    return ports;
}

Json describe_flows(const FlowCensus& census) {
    const auto in = [&census](FlowState state) { return census.by_state[static_cast<size_t>(state)]; };
    const uint64_t capacity = std::accumulate(census.by_state.begin(), census.by_state.end(), uint64_t{0});
    return {{"capacity", capacity},
            {"memory_bytes", FlowTable::bytes_for(static_cast<uint32_t>(capacity))},
            {"tracked", capacity - in(FlowState::unused)-in(FlowState::retired)},
            {"openings", census.openings},
            {"orphaned", in(FlowState::orphaned)},
            {"bypassed", in(FlowState::bypassed)},
            {"blocked", in(FlowState::blocked)},
            {"offloaded", census.offloaded},
            {"created", census.created},
            {"openings_evicted", census.openings_evicted}};
}

Json describe_cores(const Sensor& sensor, const Readings& readings) {
    Json cores = Json::array();
    for (size_t i = 0; i < sensor.plan.threads.size(); ++i) {
        const ThreadPlan& thread = sensor.plan.threads[i];
        cores.push_back({{"index", i},
                         {"cpu", thread.cpu},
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
    status["health"] = make_health(sensor, readings);
    add_workers(status, sensor, readings);
    status["fast_lane"] =
        describe_fast_lane(sensor.settings.suricata.fast_lane, sensor.datapath.shared().lanes());
    const auto offload =
        sensor.datapath.offloader() != nullptr ? sensor.datapath.offloader()->report() : Offloader::Report();
    status["ports"] = describe_ports(sensor, readings.counters, offload);
    add_rules(status, sensor.rules, readings, offload);
    add_copies(status, sensor);
    status["flows"] = describe_flows(readings.flows);
    for (size_t i = 0; i < event_names.size(); ++i)
        status["events"][event_names[i]] = readings.counters.events[i];
    for (size_t i = 1; i < defect_names.size(); ++i)
        status["malformed"][defect_names[i]] = readings.counters.defects[i];
    status["cores"] = describe_cores(sensor, readings);
    status["crashes"] = sensor.supervisor.crashes();
    sensor.pulse.add_to(status, readings);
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
