#include "daemon/stats/health_watch.hpp"

#include "dpdk/port_factory.hpp"

#include "daemon/link_watch.hpp"
#include "daemon/rule_manager.hpp"
#include "daemon/stats/reading_status.hpp"
#include "daemon/stats/worker_problems.hpp"

namespace idslb {

const Health& HealthWatch::review(const Stats& stats) {
    health_.review(gather(stats));
    return health_;
}

HealthFacts HealthWatch::gather(const Stats& stats) const {
    const Datapath& datapath = sources_.datapath;
    HealthFacts facts;
    facts.now = monotonic_time();
    facts.is_stopping = is_stopping_;
    facts.wire_is_shut = ports_are_shut_ && datapath.queue_map().is_on_a_wire;
    facts.enforcing = sources_.rules.enforcing();
    facts.passes_without_workers = sources_.settings.failure.pass_when_down;
    facts.losses = losses_of(datapath, stats.counters);
    facts.readings = sum_of_readings(datapath.shared().readings());

    facts.worker_threads = datapath.snapshot().slots.size();
    for (const uint8_t slot : datapath.snapshot().slots) {
        if (stats.slots[slot].open) ++facts.inspecting_threads;
    }
    facts.problems = find_worker_problems(sources_.workers, sources_.settings, stats.slots);
    facts.problems.push_back({Condition::orders_unsaved, sources_.rules.storage_problem()});
    for (const auto& [condition, problem] : parts_) facts.problems.push_back({condition, problem()});
    gather_ports(stats, facts);
    gather_copies(facts);
    return facts;
}

void HealthWatch::gather_ports(const Stats& stats, HealthFacts& facts) const {
    const Datapath& datapath = sources_.datapath;
    Offloader* offloader = datapath.offloader();
    const Offloader::Report offload = offloader != nullptr ? offloader->report() : Offloader::Report();
    for (size_t index = 0; index < sources_.settings.ports.size(); ++index) {
        const PortSettings& settings = sources_.settings.ports[index];
        Port& device = *datapath.queue_map().devices[index];
        HealthFacts::PortFacts& port = facts.ports.emplace_back();
        port.name = settings.name;
        port.received = stats.counters.received[index];
        if (offloader != nullptr)
            port.offloaded = offload.ports[index].dropped + offload.ports[index].forwarded;
        port.errors = device.counters().rx_errors;
        port.silence_allowed = sources_.settings.silence_allowed(settings);
        port.link_is_up = device.link_is_up();
        port.is_held_down = sources_.links.holds_down(index);
        port.is_drained = sources_.links.has_drained(index);
        facts.problems.push_back({Condition::packets_lost, device.blind_spot()});
    }
    facts.problems.push_back(
        {Condition::packets_lost, fault_of_inline_ports(sources_.settings, datapath.queue_map().devices)});
}

void HealthWatch::gather_copies(HealthFacts& facts) const {
    const Copies& copies = sources_.datapath.copies();
    for (const Copier* copier : copies.standing())
        facts.copiers.push_back({copier->name(), copier->missed()});
    for (const auto& copier : copies.recorders())
        facts.problems.push_back(
            {Condition::recorder_failing, Copies::recorder_of(*copier).report().problem});
}

}  // namespace idslb
