#pragma once

#include <vector>

#include "datapath/packet.hpp"
#include "dpdk/port.hpp"

namespace idslb {

struct RxQueue {
    Port* port;
    uint16_t id;
    uint8_t port_index;
};

// Reads the ports of one link in the order of their timestamps.
class TapMerge {
public:
    struct Arrivals {
        std::array<rte_mbuf*, burst_size> mbufs;
        std::array<uint8_t, burst_size> ports;
    };

    void add(const RxQueue& queue) { lanes_.push_back({queue}); }

    // Returns how many arrivals are certain of their place. Without `poll`, it only empties itself.
    size_t receive(Arrivals& arrivals, bool poll);

    bool is_empty() const;
    bool can_wait() const;

private:
    struct Lane {
        RxQueue queue;
        uint64_t polled = 0;  // when, in polls of any lane
        uint16_t next = 0;
        uint16_t count = 0;
        std::array<rte_mbuf*, burst_size> mbufs{};

        bool is_empty() const { return next == count; }
    };

    Lane* earliest();

    TimestampField timestamp_;
    std::vector<Lane> lanes_;
    uint64_t polls_ = 0;
};

}  // namespace idslb
