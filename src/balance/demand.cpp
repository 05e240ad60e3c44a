#include "balance/demand.hpp"

#include <algorithm>

#include "balance/budgets.hpp"

namespace idslb {
namespace {

// What a batch costs whatever its size: where the least-squares line of time over packets meets the axis.
double fixed_cost_of_batch(const idslb_load& load) {
    constexpr double least_spread = 1000;
    if (load.batches < IDSLB_BATCHES_IN_A_ROUND) return 0;
    const auto batches = static_cast<double>(load.batches);
    const auto packets = static_cast<double>(load.packets);
    const auto time = static_cast<double>(load.batch_ns);
    const double spread = static_cast<double>(load.squares) - packets * packets / batches;
    // Batches that are all of one size do not show what another size would cost.
    if (spread < least_spread) return 0;
    const double per_packet = (static_cast<double>(load.products) - packets * time / batches) / spread;
    // The line also flattens when cheap packets come in bursts, and they save nothing on the others.
    const double quickest = static_cast<double>(load.quickest_ns) * IDSLB_BATCHES_IN_A_ROUND / batches;
    return std::clamp((time - per_packet * packets) / batches, 0.0, quickest);
}

double time_in_full_batches(const idslb_load& load) {
    constexpr double most_gain = 8;
    const auto time = static_cast<double>(load.batch_ns);
    const double full_batches = static_cast<double>(load.packets) / burst_size;
    const double batches_saved = std::max(static_cast<double>(load.batches) - full_batches, 0.0);
    return std::max(time - batches_saved * fixed_cost_of_batch(load), time / most_gain);
}

}  // namespace

idslb_load load_between(const idslb_load& before, const idslb_load& now) {
    return {.batches = now.batches - before.batches,
            .packets = now.packets - before.packets,
            .batch_ns = now.batch_ns - before.batch_ns,
            .squares = now.squares - before.squares,
            .products = now.products - before.products,
            .quickest_ns = now.quickest_ns - before.quickest_ns,
            .upkeep_ns = now.upkeep_ns - before.upkeep_ns,
            .stalled_ns = now.stalled_ns - before.stalled_ns};
}

double stalled_share(const idslb_load& load) {
    const auto stalls = static_cast<double>(load.stalled_ns);
    return load.stalled_ns == 0 ? 0 : stalls / (stalls + static_cast<double>(busy_time(load)));
}

Demand demand_of(const idslb_load& load, Nanoseconds elapsed) {
    if (elapsed == 0) return {};
    const double batches = time_in_full_batches(load);
    const double kept = load.batch_ns == 0 ? 1 : batches / static_cast<double>(load.batch_ns);
    const double cpu = (batches + static_cast<double>(load.upkeep_ns)) / static_cast<double>(elapsed);
    const double stalls = kept * static_cast<double>(load.stalled_ns) / static_cast<double>(elapsed);
    // A long batch is reported at its end, and may have begun before this period.
    return {std::min(cpu, 1.0), std::min(cpu + stalls, 1.0)};
}

}  // namespace idslb
