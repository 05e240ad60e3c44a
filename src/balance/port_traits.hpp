#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>

#include "balance/interface_mtu.hpp"

namespace idslb {

// What a port can do, known before it starts.
struct PortTraits {
    // What a NIC is given, if it can take that and the config says nothing.
    static constexpr uint16_t usual_rx_descriptors = 4096;
    static constexpr uint16_t usual_tx_descriptors = 2048;
    static constexpr uint16_t jumbo_mtu = 9216;

    std::string driver;
    int node = -1;  // unknown
    uint16_t mtu = 1500;
    uint16_t max_rx_queues = 1;
    uint16_t max_tx_queues = 1;
    uint16_t rx_descriptors = 0;  // mbufs that each queue may hold
    uint16_t tx_descriptors = 0;
    uint16_t rss_table_size = 0;      // 0 without RSS
    std::string clock;                // ports with the same clock stamp packets comparably; empty if none
    bool sends_chains = false;        // frames in several buffers
    uint16_t max_hairpin_queues = 0;  // with which it forwards to another port by itself
    uint16_t ethdev_id = 0;
    uint16_t oversize_mtu = 0;   // up to this, it has buffers of its own for frames beyond `mtu`
    bool is_paced = false;       // it holds packets back until there is room, so none is ever missed
    bool dates_packets = false;  // it gives each packet its time, in place of the clock
    bool holds_bursts = false;   // packets may wait in it for a busy worker, and carry their time of arrival
    bool is_on_a_wire = true;    // hosts are behind it, which get what it sends

    // A kernel interface hands over frames of any length, because its MTU can change at any time.
    enum class LongFrames : uint8_t { never, seldom, often };
    LongFrames long_frames = LongFrames::never;

    bool needs_power_of_two_queues = false;  // for RX
    bool needs_equal_queues = false;         // as many for TX as for RX

    uint16_t rx_queues_for(size_t cores) const {
        const auto most = static_cast<uint16_t>(std::min<size_t>(max_rx_queues, cores));
        return needs_power_of_two_queues ? std::bit_floor(most) : most;
    }
    void set_interface_mtu(uint32_t interface_mtu) {
        mtu = mtu_of_buffers(interface_mtu);
        long_frames = mtu == interface_mtu ? LongFrames::seldom : LongFrames::often;
    }
    // The Ethernet header, two VLAN tags and the CRC.
    static constexpr uint32_t frame_of_mtu(uint32_t any_mtu) { return any_mtu + 26; }
    uint32_t max_frame() const { return frame_of_mtu(mtu); }
};

}  // namespace idslb
