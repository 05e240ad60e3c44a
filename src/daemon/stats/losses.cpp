#include "daemon/stats/losses.hpp"

namespace idslb {
namespace {

uint64_t count_of(const Counters& counters, std::initializer_list<Cause> causes) {
    uint64_t total = 0;
    for (const Outcome outcome : {Outcome::missed, Outcome::missed_drop, Outcome::tx_dropped}) {
        for (const Cause cause : causes) total += counters.dispositions[Disposition(outcome, cause).index()];
    }
    return total;
}

}  // namespace

Losses losses_of(const Datapath& datapath, const Counters& counters) {
    PortCounters nic;
    for (Port* port : datapath.queue_map().devices) {
        const PortCounters each = port->counters();
        nic = {nic.rx_missed + each.rx_missed, nic.rx_errors + each.rx_errors,
               nic.rx_no_mbuf + each.rx_no_mbuf, nic.tx_errors + each.tx_errors};
    }
    return {nic.rx_missed + nic.rx_errors,
            nic.rx_no_mbuf + count_of(counters, {Cause::no_mbuf}),
            count_of(counters, {Cause::handoff_full, Cause::tx_ring_full}),
            count_of(counters, {Cause::overload, Cause::shed, Cause::opening_limit, Cause::slowed}),
            count_of(counters, {Cause::worker_down, Cause::orphaned, Cause::predates}),
            count_of(counters, {Cause::fragment_limit, Cause::oversize}),
            nic.tx_errors + count_of(counters, {Cause::port_refused})};
}

}  // namespace idslb
