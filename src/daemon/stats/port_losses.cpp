#include "daemon/stats/port_losses.hpp"

namespace idslb {

// A hairpin queue holds only bypassed flows.
uint64_t lost_before_inspection(const PortCounters& counters) {
    return counters.rx_missed - counters.hairpin_missed + counters.rx_errors;
}

// A draining process gets none, because iface-stat does not ask it.
void PortLosses::hand_out(const Stats& stats) {
    const std::vector<uint8_t>& slots = datapath_.snapshot().slots;
    const auto taker = std::ranges::find_if(slots, [&stats](uint8_t slot) { return stats.slots[slot].open; });
    if (taker == slots.end()) return;
    const std::vector<Port*>& ports = datapath_.queue_map().devices;
    for (size_t port = 0; port < ports.size(); ++port) {
        const uint64_t lost = lost_before_inspection(ports[port]->counters());
        const uint64_t before = std::exchange(handed_out_[port], lost);
        if (lost > before)
            datapath_.shared().add_port_losses(*taker, settings_.ports[port].link, lost - before);
    }
}

}  // namespace idslb
