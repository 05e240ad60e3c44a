#pragma once

#include "balance/queue_plan.hpp"

namespace idslb {

// The memory that workers share with the RX cores.
struct ChannelShape {
    static constexpr size_t ring_header_bytes = 512;
    static constexpr size_t answers_bytes = 128;  // the CPU fetches cache lines in pairs

    unsigned slots;
    unsigned cores;
    uint32_t quota;          // packets in flight on one channel, if all cores share its worker
    uint32_t largest_quota;  // if one core has the worker to itself
    unsigned full_slots;     // how many can have `quota` on every channel at once

    uint32_t most_in_flight() const { return full_slots * cores * quota; }
    uint32_t ring_size() const;
    size_t channel_bytes() const;  // its ring, its answers and the arrays beside them
    size_t bytes() const;
};

// Every holder of mbufs has a fixed budget, so the pools' sizes are sums and they cannot run dry.
struct MemoryPlan {
    struct PoolPlan {
        uint32_t port_queues = 0;
        uint32_t in_flight = 0;
        uint32_t copies = 0;
        uint32_t cores = 0;  // rings between them, their holds and their caches
        uint32_t cache = 0;  // for each packet thread
        uint32_t size = 0;   // the sum, unless the config says otherwise
        uint32_t max_frame = 0;
    };

    // Buffers for the frames of kernel interfaces that the ordinary ones cannot hold.
    struct LongPoolPlan {
        uint32_t size;
        uint32_t max_frame;
    };
    static constexpr uint32_t longest_kernel_frame = UINT16_MAX + 256;

    MemoryPlan(const Settings& settings, const CorePlan& plan, const QueuePlan& queues,
               size_t (*table_bytes_for)(uint32_t flows));

    static int node_of(const PortTraits& port, const CorePlan& plan);
    // Mbufs that the recorder and the mirrors have between them, however a reload changes them.
    static uint32_t copiers_budget(const Settings& settings);
    // An mbuf's buffer, with its headroom. Some drivers round its size down to a multiple of 1024.
    static uint32_t data_room(uint32_t max_frame) { return 128 + (max_frame + 1023) / 1024 * 1024; }
    static uint64_t pool_bytes(uint32_t mbufs, uint32_t max_frame) {
        return uint64_t{mbufs} * (192 + data_room(max_frame));
    }
    // How many more hugepages to ask the operator for, with some to spare.
    static uint64_t pages_to_add(uint64_t missing_bytes, uint64_t page_size) {
        return (missing_bytes + (128 << 20) + page_size - 1) / page_size;
    }

    uint64_t bytes() const;
    void report() const;

    ChannelShape channels{};
    uint64_t heap_reserve = 8 << 20;  // for what drivers and starting workers take later
    uint32_t flows_per_core = 0;
    size_t table_bytes = 0;                // of each RX core
    std::map<int, PoolPlan> pools;         // by NUMA node
    std::vector<LongPoolPlan> long_pools;  // on the first thread's node, the shorter frames first
    std::map<int, uint64_t> bytes_by_node;
};

}  // namespace idslb
