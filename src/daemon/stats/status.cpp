#include "daemon/stats/status.hpp"

#include <unistd.h>

#include <cmath>

#include "base/json.hpp"
#include "daemon/stats/lane_status.hpp"
#include "daemon/stats/reading_status.hpp"

namespace idslb {
namespace {

void add_outcomes(Json& status, const Counters& counters) {
    Json outcomes = Json::object();
    Json causes = Json::object();
    for (size_t outcome = 0; outcome < outcome_names.size(); ++outcome) {
        uint64_t total = 0;
        Json by_cause = Json::object();
        for (size_t cause = 0; cause < cause_names.size(); ++cause) {
            const uint64_t count =
                counters.dispositions[Disposition(static_cast<Outcome>(outcome), static_cast<Cause>(cause))
                                          .index()];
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

Json describe_rule(const Rule& rule, const Stats& stats, const Offloader::Report& offload) {
    const RuleCount& software = stats.rules[rule.id];
    const auto hardware =
        offload.rules.contains(rule.id) ? offload.rules.at(rule.id) : Offloader::RuleReport();
    return {{"name", rule.name},
            {"action", action_names.at(static_cast<size_t>(rule.written_action()))},
            {"unenforced", rule.is_unenforced},
            {"where", hardware.placed == 0 ? "software"
                      : hardware.whole     ? "hardware"
                                           : "partly"},
            {"nic_rules", hardware.placed},
            {"hits", software.hits},
            {"packets", software.packets + hardware.packets},
            {"bytes", software.bytes + hardware.bytes}};
}

double seconds_until(Nanoseconds wall_time) {
    return seconds(wall_time - std::min(wall_time, read_clock(CLOCK_REALTIME)));
}

void add_rules(Json& status, const RuleManager& manager, const Stats& stats,
               const Offloader::Report& offload) {
    status["rules"] = status["orders"] = Json::array();
    for (const Rule& rule : manager.rules().rules)
        status["rules"].push_back(describe_rule(rule, stats, offload));
    for (const Rule& rule : manager.orders().rules()) {
        status["orders"].push_back(describe_rule(rule, stats, offload));
        status["orders"].back()["seconds_left"] =
            seconds_until(manager.orders().entries().at(rule.serial).until);
    }
    status["allowances"] = Json::array();
    for (const Order* order : manager.orders().allowances()) {
        status["allowances"].push_back(order->describe_subject());
        status["allowances"].back()["seconds_left"] = seconds_until(order->until);
    }
    status["orders_in_force"] = manager.orders().entries().size();
    status["verdicts"] = {{"stored", manager.verdicts().stored()},
                          {"left_out", manager.verdicts().left_out()}};
    uint64_t would_drop = stats.counters.events[static_cast<size_t>(Event::unenforced)];
    for (const Outcome outcome : {Outcome::inspected_pass, Outcome::bypassed, Outcome::missed})
        would_drop += stats.counters.dispositions[Disposition(outcome, Cause::enforce_off).index()];
    const auto flips_at = manager.enforce_flips_at();
    status["enforce"] = {{"on", manager.enforcing()},
                         {"would_drop", would_drop},
                         {"seconds_left", flips_at ? Json(seconds_until(*flips_at)) : Json()}};
}

void add_copies(Json& status, const StatusSources& sources) {
    Copies& copies = sources.datapath.copies();
    const auto with_counts = [](const Copier* copier, Json entry) {
        entry.update({{"packets", copier != nullptr ? copier->sink().packets.load() : 0},
                      {"missed", copier != nullptr ? copier->missed() : 0}});
        return entry;
    };
    status["capture"] = with_counts(&copies.live_copier(), {{"clients", copies.live().viewers()}});
    for (const auto& copier : copies.recorders()) {
        const Recorder& recorder = Copies::recorder_of(*copier);
        const Recorder::Report report = recorder.report();
        Json folder = with_counts(copier.get(), {{"files", report.files},
                                                 {"stored_bytes", report.stored_bytes},
                                                 {"cut_off", recorder.cut_off()}});
        Json& total = status.emplace("record", Json::object()).first.value();
        for (const auto& [key, count] : folder.items())
            total[key] = total.value(key, uint64_t{0}) + count.get<uint64_t>();
        folder["dir"] = recorder.folder();
        total["dirs"].push_back(folder);
    }
    status["mirrors"] = Json::array();
    for (const MirrorSettings& mirror : sources.settings.mirrors)
        status["mirrors"].push_back(with_counts(copies.copier_of(mirror), {{"name", mirror.name}}));
}

Json describe_ports(const StatusSources& sources, const Counters& counters, Offloader::Report& offload) {
    Json ports = Json::array();
    for (size_t i = 0; i < sources.settings.ports.size(); ++i) {
        const PortSettings& settings = sources.settings.ports[i];
        const QueuePlan::PortPlan& queues = sources.datapath.queue_map().ports[i];
        Port& port = *sources.datapath.queue_map().devices[i];
        port.refresh_counters();
        const PortCounters device = port.counters();
        ports.push_back({{"name", settings.name},
                         {"device", settings.device},
                         {"driver", queues.traits.driver},
                         {"link", sources.settings.links[settings.link]},
                         {"up", port.link_is_up()},
                         {"mtu", port.mtu()},
                         {"rx_queues", queues.pollers.size()},
                         {"tx_queues", queues.senders.size()},
                         {"received", counters.received[i]},
                         {"transmitted", counters.transmitted[i]},
                         {"received_bytes", counters.received_bytes[i]},
                         {"transmitted_bytes", counters.transmitted_bytes[i]},
                         {"rx_missed", device.rx_missed},
                         {"rx_errors", device.rx_errors},
                         {"rx_no_mbuf", device.rx_no_mbuf},
                         {"tx_errors", device.tx_errors}});
        if (Offloader* offloader = sources.datapath.offloader()) {
            offloader->leave_out_missed(offload, i, device.hairpin_missed);
            ports.back()["hardware"] = describe_hardware(offloader->abilities(i), offload.ports[i]);
        }
    }
    return ports;
}

Json describe_flows(const FlowStats& stats) {
    const uint64_t capacity = std::accumulate(stats.by_state.begin(), stats.by_state.end(), uint64_t{0});
    return {{"capacity", capacity},
            {"memory_bytes", FlowTable::bytes_for(static_cast<uint32_t>(capacity))},
            {"tracked",
             capacity - stats.in(FlowState::unused)-stats.in(FlowState::retired)-stats.in(FlowState::alias)},
            {"openings", stats.half_open},
            {"orphaned", stats.in(FlowState::orphaned)},
            {"bypassed", stats.in(FlowState::bypassed)},
            {"blocked", stats.in(FlowState::blocked)},
            {"offloaded", stats.offloaded},
            {"created", stats.created},
            {"openings_evicted", stats.half_open_evicted}};
}

Json describe_cores(const StatusSources& sources, const Stats& stats) {
    Json cores = Json::array();
    for (size_t i = 0; i < sources.plan.threads.size(); ++i) {
        const ThreadPlan& thread = sources.plan.threads[i];
        cores.push_back({{"index", i},
                         {"cpu", thread.cpu},
                         {"rx", thread.receives},
                         {"tx", thread.transmits},
                         {"busy_seconds", seconds(busy_time(stats.core_loads[i]))}});
    }
    return cores;
}

}  // namespace

double seconds(Nanoseconds time) {
    const uint64_t milliseconds = time / millisecond;
    return static_cast<double>(milliseconds) / 1000;
}

Json make_status(const StatusSources& sources, const Stats& stats, const Health& health) {
    Json status{{"name", sources.settings.name},
                {"mode", mode_names.at(static_cast<size_t>(sources.settings.mode))},
                {"version", IDSLB_VERSION},
                {"pid", getpid()},
                {"uptime_seconds", seconds(monotonic_time() - sources.started)},
                {"received", stats.received},
                {"received_bytes", stats.received_bytes()},
                {"in_flight", stats.in_flight}};
    add_outcomes(status, stats.counters);
    for (size_t outcome = 0; outcome < outcome_names.size(); ++outcome)
        status["outcome_bytes"][outcome_names[outcome]] = stats.bytes_of(static_cast<Outcome>(outcome));
    status["health"] = health.describe();
    status["conditions"] = health.conditions();
    add_workers(status, sources, stats);
    status["fast_lane"] =
        describe_fast_lane(sources.settings.suricata.fast_lane, sources.workers.registry().lane_facts(),
                           sources.datapath.shared().lanes());
    auto offload = sources.datapath.offloader() != nullptr ? sources.datapath.offloader()->report()
                                                           : Offloader::Report();
    status["ports"] = describe_ports(sources, stats.counters, offload);
    add_rules(status, sources.rules, stats, offload);
    add_copies(status, sources);
    status["flows"] = describe_flows(stats.flows);
    for (size_t i = 0; i < event_names.size(); ++i)
        status["events"][event_names[i]] = stats.counters.events[i];
    for (size_t i = 1; i < defect_names.size(); ++i)
        status["malformed"][defect_names[i]] = stats.counters.defects[i];
    for (size_t i = 0; i < wrapper_names.size(); ++i)
        status["not_unwrapped"][wrapper_names[i]] = stats.counters.wrapped[i];
    status["event_log"] = {{"written", sources.event_log.written()},
                           {"left_out", sources.event_log.left_out()}};
    status["cores"] = describe_cores(sources, stats);
    status["tracing"] = sources.is_tracing;
    status["crashes"] = sources.workers.supervisor().crashes();
    sources.recent_stats.add_to(status, stats);
    sources.headroom.add_to(status);
    add_readings(status, sum_of_readings(sources.datapath.shared().readings()));
    status["recent"]["unread_percent"] = std::round(1000 * health.unread_share()) / 10;
    for (const auto& [node, pool] : sources.datapath.pools()) {
        status["mempools"].push_back({{"node", node}, {"size", pool->size()}, {"in_use", pool->in_use()}});
    }
    status["seed"] =
        std::to_string(sources.settings.balance.seed.value_or(0));  // too large for some JSON readers
    return status;
}

}  // namespace idslb
