#include "daemon/stats/headroom_watch.hpp"

#include <cmath>

#include "base/json.hpp"

namespace idslb {
namespace {

double share_of(double part, double whole) {
    return whole == 0 ? 0 : std::min(part / whole, 1.0);
}

double lost_over_taken(uint64_t lost, uint64_t taken) {
    return static_cast<double>(lost) / static_cast<double>(std::max<uint64_t>(taken, 1));
}

// The worker drops signatures from its list to make room, so a count can start again.
std::map<uint32_t, double> shares_held(const idslb_lane_counters& before, const idslb_lane_counters& now,
                                       uint64_t all_bytes) {
    std::map<uint32_t, double> shares;
    for (size_t place = 0; place < IDSLB_HELD_SIGNATURES; ++place) {
        const idslb_held_signature& was = before.signatures[place];
        const idslb_held_signature& is = now.signatures[place];
        const uint64_t bytes = was.sid == is.sid ? growth(was.bytes, is.bytes) : is.bytes;
        if (is.sid != 0 && bytes != 0) shares[is.sid] += static_cast<double>(bytes);
    }
    for (auto& [sid, share] : shares) share = share_of(share, static_cast<double>(all_bytes));
    return shares;
}

// Downwards, so that a factor below 1 never shows as 1.
double in_hundredths(double factor) {
    return std::floor(100 * factor) / 100;
}

}  // namespace

bool HeadroomWatch::can_be_judged(const Stats& stats) const {
    // A paced port always offers as much as the workers take.
    if (datapath_.queue_map().is_paced) return false;
    return std::ranges::all_of(datapath_.snapshot().slots,
                               [&stats](uint8_t slot) { return stats.slots[slot].open; });
}

HeadroomWatch::Reading HeadroomWatch::take_reading(const Stats& stats) const {
    const Losses losses = losses_of(datapath_, stats.counters);
    // Bad frames count under the NIC too, and say nothing of the load.
    uint64_t lost_at_cores = losses[static_cast<size_t>(LossPlace::ring)];
    for (Port* port : datapath_.queue_map().devices) lost_at_cores += port->counters().rx_missed;
    const auto lanes = datapath_.shared().lanes();
    return {monotonic_time(),
            stats,
            {lanes.begin(), lanes.end()},
            lost_at_cores,
            losses[static_cast<size_t>(LossPlace::worker_full)]};
}

void HeadroomWatch::note(const Stats& stats) {
    constexpr size_t seconds_kept = 5;
    if (!can_be_judged(stats)) {
        before_.reset();
        flows_.clear();
        seconds_.clear();
        return;
    }
    if (!before_) before_ = take_reading(stats);
    const bool has_traffic = std::exchange(received_, stats.received) != stats.received;
    if (has_traffic) datapath_.sample_flows(sampled_slots_, flows_);
    if (monotonic_time() - before_->time < second) return;

    Reading now = take_reading(stats);
    seconds_.push_back(judge(now));
    if (seconds_.size() > seconds_kept) seconds_.pop_front();
    sampled_slots_ = find_busiest_slots(now);
    before_ = std::move(now);
    flows_.clear();
}

std::optional<Headroom> HeadroomWatch::judge(const Reading& now) const {
    constexpr uint64_t fewest_packets = 100;
    if (now.stats.received < before_->stats.received + fewest_packets) return std::nullopt;
    std::vector<ThreadFacts> threads = gather_workers(now);
    std::ranges::move(gather_cores(now), std::back_inserter(threads));
    return judge_headroom(std::move(threads), settings_.balance.key);
}

// Sampling costs a core some cache misses for each worker, and only the busiest bear on the advice.
std::vector<uint8_t> HeadroomWatch::find_busiest_slots(const Reading& now) const {
    constexpr size_t most = 4;
    std::vector<uint8_t> slots = datapath_.snapshot().slots;
    std::ranges::stable_sort(slots, std::greater(),
                             [&](uint8_t slot) { return demand_of_slot(slot, now).time; });
    slots.resize(std::min(slots.size(), most));
    return slots;
}

idslb_load HeadroomWatch::load_of_slot(size_t slot, const Reading& now) const {
    return load_between(before_->stats.slot_loads[slot], now.stats.slot_loads[slot]);
}

Demand HeadroomWatch::demand_of_slot(size_t slot, const Reading& now) const {
    return demand_of(load_of_slot(slot, now), now.time - before_->time);
}

HeavyFlows HeadroomWatch::heavy_flows_by(uint8_t FlowSample::* place, size_t number) const {
    std::vector<FlowSample> found;
    std::ranges::copy_if(flows_, std::back_inserter(found),
                         [&](const FlowSample& flow) { return flow.*place == number; });
    return find_heavy_flows(found);
}

std::vector<ThreadFacts> HeadroomWatch::gather_workers(const Reading& now) const {
    const Reading& before = *before_;
    const std::vector<uint8_t>& slots = datapath_.snapshot().slots;
    // What draining workers still do will fall to these.
    Demand inherited;
    for (size_t slot = 0; slot < now.stats.slots.size(); ++slot) {
        if (std::ranges::count(slots, slot) == 0)
            inherited = inherited + demand_of_slot(slot, now) * (1 / static_cast<double>(slots.size()));
    }
    std::vector<ThreadFacts> workers;
    for (const uint8_t slot : slots) {
        const SlotStats& was = before.stats.slots[slot];
        const SlotStats& is = now.stats.slots[slot];
        const std::vector<unsigned>& cpus = plan_.workers[workers.size() % plan_.workers.size()];
        ThreadFacts worker{ThreadFacts::Role::worker,
                           workers.size(),
                           {cpus.begin(), cpus.end()},
                           demand_of_slot(slot, now) + inherited};
        worker.stalled = stalled_share(load_of_slot(slot, now));
        if (now.lost_at_workers != before.lost_at_workers)
            worker.lost = lost_over_taken(growth(was.missed, is.missed), growth(was.inspected, is.inspected));
        const HeavyFlows heavy = heavy_flows_by(&FlowSample::slot, slot);
        worker.heaviest_pair = share_of(heavy.of_pair, heavy.of_all);
        worker.heaviest_flow = share_of(heavy.of_flow, heavy.of_all);
        worker.flow = heavy.flow;
        if (settings_.suricata.fast_lane.value_or(FastLane::on) == FastLane::on)
            worker.held_by_signature =
                shares_held(before.lanes[slot], now.lanes[slot], growth(was.bytes, is.bytes));
        workers.push_back(std::move(worker));
    }
    return workers;
}

std::vector<ThreadFacts> HeadroomWatch::gather_cores(const Reading& now) const {
    const Reading& before = *before_;
    std::vector<ThreadFacts> cores;
    for (const ThreadPlan& thread : plan_.threads) {
        const size_t index = cores.size();
        const idslb_load load = load_between(before.stats.core_loads[index], now.stats.core_loads[index]);
        ThreadFacts core{thread.receives ? ThreadFacts::Role::rx : ThreadFacts::Role::tx,
                         index,
                         {thread.cpu},
                         demand_of(load, now.time - before.time)};
        core.stalled = stalled_share(load);
        // A core handles an inspected packet twice: when it comes, and at its verdict.
        core.heaviest_pair =
            share_of(2 * heavy_flows_by(&FlowSample::core, index).of_pair, static_cast<double>(load.packets));
        cores.push_back(std::move(core));
    }
    // A port does not say whose queue was full.
    std::ranges::max_element(cores, {}, [](const ThreadFacts& core) { return core.demand.time; })->lost =
        lost_over_taken(growth(before.lost_at_cores, now.lost_at_cores),
                        now.stats.received - before.stats.received);
    return cores;
}

const Headroom* HeadroomWatch::least() const {
    const Headroom* found = nullptr;
    for (const std::optional<Headroom>& each : seconds_) {
        if (!each) continue;
        if (found == nullptr || each->factor < found->factor) found = &*each;
    }
    return found;
}

void HeadroomWatch::add_to(Json& status) const {
    Json& fields = status["headroom"];
    for (const char* key : {"factor", "limit", "instance", "thread", "stalled_percent", "change",
                            "factor_after", "sid", "advice"})
        fields[key] = nullptr;
    const Headroom* headroom = least();
    if (headroom == nullptr) return;
    fields.update({{"factor", in_hundredths(headroom->factor)}, {"limit", headroom->limit}});
    if (headroom->stalled) fields["stalled_percent"] = std::round(100 * *headroom->stalled);
    // A reload may have removed the worker since.
    if (const auto worker = headroom->worker; worker && *worker < status.at("workers").size()) {
        for (const char* key : {"instance", "thread"}) fields[key] = status.at("workers").at(*worker).at(key);
    }
    if (const auto& advice = headroom->advice) {
        fields.update({{"change", remedy_names.at(static_cast<size_t>(advice->remedy))},
                       {"factor_after", in_hundredths(advice->factor)},
                       {"sid", advice->sid ? Json(*advice->sid) : Json()},
                       {"advice", advice->sentence}});
    }
}

}  // namespace idslb
