#include "datapath/memory_plan.hpp"

#include "balance/shedding.hpp"
#include "base/log.hpp"
#include "base/units.hpp"
#include "copy/copies.hpp"
#include "datapath/flows/offload_link.hpp"
#include "datapath/rx/tap_order.hpp"

namespace idslb {
namespace {

constexpr uint32_t replay_read_ahead = 4096;

}  // namespace

int MemoryPlan::node_of(const Port& port, const CorePlan& plan) {
    return port.traits().node >= 0 ? port.traits().node : plan.threads.front().node;
}

MemoryPlan::MemoryPlan(const Settings& settings, const CorePlan& plan, const QueueMap& queue_map) {
    const auto cores = static_cast<uint32_t>(plan.rx_count());
    const uint32_t held = settings.balance.fragment_packets;
    flows_per_core = std::max(settings.flows.capacity / cores, 64U);
    const unsigned workers = settings.suricata.workers();
    // Spare slots are for successors, and for instances that a reload adds.
    const unsigned slots = queue_map.replay ? workers : std::clamp(4 * workers, 16U, 2 * max_workers);
    channels = {slots, cores, Shedding::quota_of_core(settings.dpdk.ring_size, cores),
                std::min(slots, 2 * workers)};
    if (queue_map.replay) {
        // Room for every held fragment to be released at once, without reaching any limit.
        channels.quota = 2 * (held + burst_size);
        const Port& file = *queue_map.ports.front().port;
        pools[node_of(file, plan)] = {.size = held + replay_read_ahead,
                                      .max_frame = file.traits().max_frame()};
        return;
    }
    for (const QueueMap::PortQueues& port : queue_map.ports) {
        PoolPlan& pool = pools[node_of(*port.port, plan)];
        pool.max_frame = std::max(pool.max_frame, port.port->traits().max_frame());
        pool.port_queues +=
            static_cast<uint32_t>(port.pollers.size() * (port.port->traits().rx_descriptors + burst_size));
        if (!port.peer) continue;
        const QueueMap::PortQueues& peer = queue_map.ports[*port.peer];
        pool.port_queues += static_cast<uint32_t>(peer.senders.size() * peer.port->traits().tx_descriptors);
    }
    for (auto& [node, pool] : pools) {
        pool.in_flight = channels.full_slots * cores * channels.quota;
        const uint32_t per_thread = settings.dpdk.mempool_cache * 2 + 8 * burst_size;
        pool.cores = static_cast<uint32_t>(queue_map.capacity() +
                                           cores * (held + TapOrder::capacity + OffloadLink::max_held) +
                                           plan.threads.size() * per_thread);
        pool.copies = Copies::budget(settings);
        pool.size =
            settings.dpdk.mempool_size.value_or(pool.port_queues + pool.in_flight + pool.copies + pool.cores);
    }
}

uint64_t MemoryPlan::bytes() const {
    uint64_t total = channels.bytes() + channels.cores * FlowTable::bytes_for(flows_per_core);
    for (const auto& [node, pool] : pools) total += Pool::bytes_for(pool.size, pool.max_frame);
    return total;
}

void MemoryPlan::report() const {
    for (const auto& [node, pool] : pools) {
        const uint32_t sum = pool.port_queues + pool.in_flight + pool.copies + pool.cores;
        log::info(
            "node {} needs {} mbufs of {} bytes: {} in port queues + {} lent to workers + "
            "{} for copies + {} within cores",
            node, sum, pool.max_frame, pool.port_queues, pool.in_flight, pool.copies, pool.cores);
        if (pool.size < sum) {
            log::warning("dpdk.mempool_size is only {}, so one full worker can starve the ports. Remove it",
                         pool.size);
        }
    }
    log::info("using {} of hugepages, {} of it for {} flows", format_size(bytes()),
              format_size(channels.cores * FlowTable::bytes_for(flows_per_core)),
              channels.cores * flows_per_core);
}

}  // namespace idslb
