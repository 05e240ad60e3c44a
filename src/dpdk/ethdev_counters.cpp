#include "dpdk/ethdev_counters.hpp"

#include <utility>

#include <rte_ethdev.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"

namespace idslb {

EthdevCounters::EthdevCounters(uint16_t port, std::string name, const DriverFacts& facts)
    : port_(port), name_(std::move(name)), facts_(facts) {}

// After a failure the last values stand, since a counter must never go back.
PortCounters EthdevCounters::read() {
    rte_eth_stats stats{};
    const int result = rte_eth_stats_get(port_, &stats);
    note(result);
    if (result == 0) usual_ = {stats.imissed, stats.ierrors, stats.rx_nombuf, stats.oerrors};
    if (monotonic_time() - hidden_read_at_ > second) read_hidden_losses();
    return {usual_.rx_missed + hidden_.rx_missed + hidden_.hairpin_missed,
            usual_.rx_errors + hidden_.rx_errors, usual_.rx_no_mbuf, usual_.tx_errors + hidden_.tx_errors,
            hidden_.hairpin_missed};
}

// This asks the firmware. The names are read each time, because mlx5 follows the kernel's list.
void EthdevCounters::read_hidden_losses() {
    hidden_read_at_ = monotonic_time();
    if (facts_.hidden_losses.empty()) return;
    const int count = rte_eth_xstats_get_names(port_, nullptr, 0);
    if (count <= 0) return note(count);
    std::vector<rte_eth_xstat_name> names(count);
    std::vector<rte_eth_xstat> values(count);
    for (const int result : {rte_eth_xstats_get_names(port_, names.data(), count),
                             rte_eth_xstats_get(port_, values.data(), count)}) {
        if (result != count) return note(result < 0 ? result : -EAGAIN);
    }
    hidden_ = {};
    for (const rte_eth_xstat& each : values) {
        const auto loss = std::ranges::find(facts_.hidden_losses, names.at(each.id).name, &HiddenLoss::xstat);
        if (loss == facts_.hidden_losses.end()) continue;
        switch (loss->kind) {
            case LossKind::rx_missed: hidden_.rx_missed += each.value; break;
            case LossKind::rx_errors: hidden_.rx_errors += each.value; break;
            case LossKind::hairpin_missed: hidden_.hairpin_missed += each.value; break;
            case LossKind::tx_errors: hidden_.tx_errors += each.value; break;
        }
    }
}

void EthdevCounters::note(int result) {
    if (result == 0 || result == -ENOTSUP || std::exchange(has_warned_, true)) return;
    log::warning("cannot read the counters of port \"{}\" ({}), so what its NIC loses may go uncounted",
                 name_, error_text(result));
}

}  // namespace idslb
