#include "daemon/stats/recent_stats.hpp"

#include <cmath>

#include "balance/demand.hpp"
#include "base/json.hpp"

namespace idslb {

namespace {

double ratio(uint64_t part, uint64_t whole, double scale) {
    return whole == 0 ? 0
                      : std::round(10 * scale * static_cast<double>(part) / static_cast<double>(whole)) / 10;
}

uint64_t bypassed(const Counters& counters) {
    const auto* first = &counters.dispositions[Disposition(Outcome::bypassed).index()];
    return std::accumulate(first, first + Disposition::causes, uint64_t{0});
}

// A long batch is reported at its end, and may have begun before this period.
double busy_percent(const idslb_load& before, const idslb_load& now, Nanoseconds elapsed) {
    return ratio(std::min(busy_time(load_between(before, now)), elapsed), elapsed, 100);
}

}  // namespace

RecentStats::Sample RecentStats::sample(const Stats& stats) const {
    return {monotonic_time(), stats, losses_of(datapath_, stats.counters)};
}

void RecentStats::note(const Stats& stats) {
    constexpr size_t seconds_kept = 5;
    if (!samples_.empty() && monotonic_time() - samples_.back().time < second) return;
    samples_.push_back(sample(stats));
    if (samples_.size() > seconds_kept) samples_.pop_front();
}

double RecentStats::busy_percent_of(uint8_t slot, const Stats& stats) const {
    const Sample& before = samples_.front();
    return busy_percent(before.stats.slot_loads[slot], stats.slot_loads[slot],
                        monotonic_time() - before.time);
}

void RecentStats::add_to(Json& status, const Stats& stats) const {
    const Sample now = sample(stats);
    const Stats& before = samples_.front().stats;
    const Nanoseconds elapsed = now.time - samples_.front().time;
    const uint64_t received = growth(before.received, stats.received);
    const auto bit_rate = [elapsed](uint64_t earlier, uint64_t bytes) {
        return ratio(growth(earlier, bytes), elapsed, 8 * second);
    };
    Json recent{
        {"seconds", ratio(elapsed, second, 1)},
        {"packets_per_second", ratio(received, elapsed, second)},
        {"bits_per_second", bit_rate(before.received_bytes(), stats.received_bytes())},
        {"bypassed_percent", ratio(bypassed(stats.counters) - bypassed(before.counters), received, 100)}};
    for (size_t place = 0; place < loss_place_names.size(); ++place) {
        status["losses"][loss_place_names[place]] = now.losses[place];
        recent["losses"][loss_place_names[place]] = growth(samples_.front().losses[place], now.losses[place]);
    }
    for (size_t i = 0; i < outcome_names.size(); ++i) {
        const auto outcome = static_cast<Outcome>(i);
        recent["outcome_bits_per_second"][outcome_names[i]] =
            bit_rate(before.bytes_of(outcome), stats.bytes_of(outcome));
    }
    for (size_t port = 0; port < status["ports"].size(); ++port) {
        const Counters& was = before.counters;
        const Counters& is = stats.counters;
        status["ports"][port].update(
            {{"rx_packets_per_second", ratio(growth(was.received[port], is.received[port]), elapsed, second)},
             {"rx_bits_per_second", bit_rate(was.received_bytes[port], is.received_bytes[port])},
             {"tx_bits_per_second", bit_rate(was.transmitted_bytes[port], is.transmitted_bytes[port])}});
    }

    uint64_t all = 0;
    uint64_t most = 0;
    const std::vector<uint8_t>& slots = datapath_.snapshot().slots;
    for (size_t worker = 0; worker < slots.size(); ++worker) {
        const uint64_t packets =
            growth(before.slots[slots[worker]].inspected, stats.slots[slots[worker]].inspected);
        status["workers"][worker]["packets_per_second"] = ratio(packets, elapsed, second);
        status["workers"][worker]["bits_per_second"] =
            bit_rate(before.slots[slots[worker]].bytes, stats.slots[slots[worker]].bytes);
        all += packets;
        most = std::max(most, packets);
    }
    recent["worker_skew"] = ratio(most * slots.size(), all, 1);
    for (size_t core = 0; core < stats.core_loads.size(); ++core)
        status["cores"][core]["busy_percent"] =
            busy_percent(before.core_loads[core], stats.core_loads[core], elapsed);

    Histogram latency = stats.counters.verdict_times;
    for (size_t i = 0; i < latency.counts.size(); ++i)
        latency.counts[i] -= before.counters.verdict_times.counts[i];
    for (const auto& [name, share] : {std::pair("p50", 0.5), {"p99", 0.99}, {"p999", 0.999}})
        recent["verdict_microseconds"][name] = ratio(latency.quantile(share), microsecond, 1);
    status["recent"] = recent;
}

}  // namespace idslb
