#pragma once

#include <csignal>

#include "base/clock.hpp"
#include "base/histogram.hpp"
#include "dpdk/port.hpp"
#include "replay/traffic/packet_loop.hpp"

namespace idslb {

// What to send, and for how long.
struct ReplayPlan {
    PacketLoop packet_loop;
    Cursor head;
    PacketLoop flood;        // its frames go between the loop's
    double flood_share = 0;  // of all packets
    uint64_t rate = 0;       // packets a second; 0 is as fast as the port takes them
    uint64_t packets = UINT64_MAX;
    Nanoseconds duration = UINT64_MAX;

    // Writes the next frame and returns its length.
    size_t next(uint8_t* out, bool& is_attack);

    Cursor flood_head{};
    double flood_owed = 0;
};

struct PlayReport {
    uint64_t offered = 0;
    uint64_t bytes = 0;
    uint64_t refused = 0;  // by the port, whose queue was full
    uint64_t attacks = 0;
    Nanoseconds elapsed = 0;
    uint64_t returned = 0;
    uint64_t attacks_returned = 0;
    Nanoseconds longest_gap = 0;  // between two packets that returned
    Histogram latency;
};

// Sends on `out`. With `back`, each frame bears its time in its source MAC address, and is awaited there.
PlayReport play(ReplayPlan& plan, Port& out, Port* back, rte_mempool* pool,
                const volatile std::sig_atomic_t& stop);

}  // namespace idslb
