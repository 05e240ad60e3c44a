#include "balance/memory_plan.hpp"

#include <bit>

#include "balance/drivers.hpp"
#include "balance/shedding.hpp"
#include "base/log.hpp"
#include "base/units.hpp"
#include "idslb/allowances.h"
#include "idslb/load.h"
#include "idslb/ring_format.h"

namespace idslb {
namespace {

constexpr uint32_t paced_read_ahead = 4096;

size_t in_cache_lines(size_t bytes) {
    return (bytes + 63) / 64 * 64;
}

std::map<int, MemoryPlan::PoolPlan> plan_pools(const Settings& settings, const CorePlan& plan,
                                               const QueuePlan& queues, const ChannelShape& channels) {
    std::map<int, MemoryPlan::PoolPlan> pools;
    for (const QueuePlan::PortPlan& port : queues.ports) {
        MemoryPlan::PoolPlan& pool = pools[MemoryPlan::node_of(port.traits, plan)];
        pool.max_frame = std::max(pool.max_frame, port.traits.max_frame());
        pool.port_queues +=
            static_cast<uint32_t>(port.pollers.size() * (port.traits.rx_descriptors + burst_size));
        if (!port.peer) continue;
        const QueuePlan::PortPlan& peer = queues.ports[*port.peer];
        pool.port_queues += static_cast<uint32_t>(peer.senders.size() * peer.traits.tx_descriptors);
    }
    const uint64_t held =
        settings.balance.fragment_packets + budget::held_for_order + budget::held_for_withdrawal;
    const uint32_t per_thread = settings.dpdk.mempool_cache * 2 + 8 * burst_size;
    for (auto& [node, pool] : pools) {
        pool.in_flight = channels.most_in_flight();
        pool.cores = static_cast<uint32_t>(queues.capacity() + channels.cores * held +
                                           plan.threads.size() * per_thread);
        pool.copies = budget::live_capture + budget::copier_in_hand + MemoryPlan::copiers_budget(settings);
        pool.size =
            settings.dpdk.mempool_size.value_or(pool.port_queues + pool.in_flight + pool.copies + pool.cores);
    }
    return pools;
}

std::vector<MemoryPlan::LongPoolPlan> plan_long_pools(const QueuePlan& queues) {
    auto most = PortTraits::LongFrames::never;
    for (const QueuePlan::PortPlan& port : queues.ports) most = std::max(most, port.traits.long_frames);
    if (most == PortTraits::LongFrames::never) return {};
    constexpr uint32_t jumbo_frame = 10240;
    return {{1024, jumbo_frame},
            {most == PortTraits::LongFrames::often ? 1024U : 128U, MemoryPlan::longest_kernel_frame}};
}

}  // namespace

uint32_t ChannelShape::ring_size() const {
    return std::bit_ceil(largest_quota);
}

size_t ChannelShape::channel_bytes() const {
    constexpr size_t for_each_packet =
        sizeof(idslb_ring_entry) + sizeof(uint64_t) + sizeof(idslb_inner) + sizeof(idslb_verdict);
    return ring_header_bytes + answers_bytes + ring_size() * for_each_packet;
}

size_t ChannelShape::bytes() const {
    return in_cache_lines(sizeof(idslb_shared)) +
           slots * (sizeof(idslb_lane_counters) + sizeof(idslb_reading_counters) + sizeof(idslb_port_losses) +
                    sizeof(idslb_load)) +
           size_t{slots} * cores * (sizeof(idslb_channel) + channel_bytes());
}

uint32_t MemoryPlan::copiers_budget(const Settings& settings) {
    const auto copiers = static_cast<uint32_t>(settings.mirrors.size() +
                                               (settings.record ? settings.record->folders.size() : 0));
    return copiers * (budget::copier + budget::copier_in_hand) + budget::spare_for_copiers;
}

int MemoryPlan::node_of(const PortTraits& port, const CorePlan& plan) {
    return port.node >= 0 ? port.node : plan.threads.front().node;
}

MemoryPlan::MemoryPlan(const Settings& settings, const CorePlan& plan, const QueuePlan& queues,
                       size_t (*table_bytes_for)(uint32_t)) {
    const auto cores = static_cast<uint32_t>(plan.rx_count());
    flows_per_core = std::max(settings.flows.capacity / cores, 64U);
    table_bytes = table_bytes_for(flows_per_core);
    const unsigned workers = settings.suricata.workers();
    // Spare slots are for successors, and for workers that a reload adds.
    const unsigned slots = queues.is_paced ? workers : std::clamp(4 * workers, 16U, 2 * max_workers);
    const uint32_t quota = Shedding::quota_of_core(settings.dpdk.ring_size, cores);
    // A reload can move a worker into any core's group, so every ring has room for the whole budget.
    const bool has_groups = settings.balance.key != BalanceKey::five_tuple;
    channels = {slots, cores, quota, has_groups ? settings.dpdk.ring_size : quota,
                std::min(slots, 2 * workers)};
    if (queues.is_paced) {
        // Room for every held fragment to be released at once, without reaching any limit.
        const uint32_t held = settings.balance.fragment_packets;
        channels.quota = channels.largest_quota = 2 * (held + burst_size);
        const PortTraits& file = queues.ports.front().traits;
        pools[node_of(file, plan)] = {.size = held + paced_read_ahead, .max_frame = file.max_frame()};
    } else {
        pools = plan_pools(settings, plan, queues, channels);
        long_pools = plan_long_pools(queues);
    }
    // The caches must leave most of a small pool to the ports.
    const auto threads = static_cast<uint32_t>(plan.threads.size());
    for (auto& [node, pool] : pools)
        pool.cache = std::min(settings.dpdk.mempool_cache, pool.size / 4 / threads);
    for (const QueuePlan::PortPlan& port : queues.ports) {
        if (settings.bypass.hardware != Hardware::off)
            heap_reserve +=
                facts_of_driver(port.traits.driver).heap_for_rules(settings.bypass.hardware_rules);
    }
    bytes_by_node[plan.threads.front().node] = channels.bytes() + sizeof(idslb_allowances) + heap_reserve;
    for (uint32_t core = 0; core < cores; ++core) bytes_by_node[plan.threads[core].node] += table_bytes;
    for (const auto& [node, pool] : pools) bytes_by_node[node] += pool_bytes(pool.size, pool.max_frame);
    for (const LongPoolPlan& pool : long_pools)
        bytes_by_node[plan.threads.front().node] += pool_bytes(pool.size, pool.max_frame);
}

uint64_t MemoryPlan::bytes() const {
    uint64_t total = 0;
    for (const auto& [node, bytes] : bytes_by_node) total += bytes;
    return total;
}

void MemoryPlan::report() const {
    for (const auto& [node, pool] : pools) {
        const uint32_t sum = pool.port_queues + pool.in_flight + pool.copies + pool.cores;
        log::info(
            "node {} needs {} mbufs of {} bytes: {} in port queues + {} in flight + "
            "{} for copies + {} within cores",
            node, sum, pool.max_frame, pool.port_queues, pool.in_flight, pool.copies, pool.cores);
        if (pool.size < sum) {
            log::warning("dpdk.mempool_size is only {}, so one full worker can starve the ports. Remove it",
                         pool.size);
        }
    }
    log::info("using {} of hugepages, {} of it for {} flows", format_size(bytes()),
              format_size(channels.cores * table_bytes), channels.cores * flows_per_core);
}

}  // namespace idslb
