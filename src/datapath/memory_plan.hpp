#pragma once

#include "datapath/queue_map.hpp"
#include "datapath/workers/shared_area.hpp"

namespace idslb {

// Every holder of mbufs has a fixed budget, so the pools' sizes are sums and they cannot run dry.
struct MemoryPlan {
    struct PoolPlan {
        uint32_t port_queues = 0;
        uint32_t in_flight = 0;
        uint32_t copies = 0;
        uint32_t cores = 0;  // rings between them, their holds and their caches
        uint32_t size = 0;   // the sum, unless the config says otherwise
        uint32_t max_frame = 0;
    };

    MemoryPlan(const Settings& settings, const CorePlan& plan, const QueueMap& queue_map);

    static int node_of(const Port& port, const CorePlan& plan);
    uint64_t bytes() const;
    void report() const;

    SharedArea::Shape channels{};
    uint32_t flows_per_core = 0;
    std::map<int, PoolPlan> pools;  // by NUMA node
};

}  // namespace idslb
