#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "packet/outcome.hpp"
#include "packet/parsed_packet.hpp"

namespace idslb {

// Packets that a flood can bring in flows too small to be shed. Each kind has its own part of a worker's
// queue, so that a flood of one kind hides no other.
enum class Share : uint8_t { none, half_open_tcp, new_udp, fragments, other_ip, not_ip };
inline constexpr size_t share_count = 6;

// One RX core's packets in flight to one worker.
struct QueueLoad {
    uint32_t in_flight;
    uint32_t quota;
    uint32_t in_share;  // those in the share of the packet that is offered
    bool overloaded;    // from Shedding::begins_at() until Shedding::ends_at()
};

// How a worker's budget of packets in flight is shared out when it runs short.
struct Shedding {
    // A flow of up to this many bytes is never shed, and until it is answered it counts against a share.
    static constexpr uint64_t light_flow = 2048;

    // With less than 256, a few bursts would start the shedding, and the fragments' share would not hold the
    // largest datagram.
    static constexpr uint32_t least_quota(uint32_t budget) { return std::min(budget, 256U); }
    // Each of the RX cores that share a worker dispatches from a quota of its own.
    static constexpr uint32_t quota_of_core(uint32_t budget, uint32_t cores) {
        return std::max(budget / cores, least_quota(budget));
    }

    // From here on, a port that holds bursts keeps its packets. One more burst then starts no shedding.
    static constexpr uint32_t waits_at(uint32_t quota) { return quota / 4; }
    static constexpr uint32_t spills_at(uint32_t quota) { return quota * 3 / 8; }
    static constexpr uint32_t begins_at(uint32_t quota) { return quota / 2; }
    static constexpr uint32_t ends_at(uint32_t quota) { return quota / 8; }

    // A flow with more bytes than this loses its packet. The limit starts at 16 MiB and halves with each
    // further 64th of the budget, so the heaviest go first. It stops at light_flow, which keeps the last
    // quarter of the budget for handshakes and requests.
    static constexpr uint64_t max_flow(uint32_t in_flight, uint32_t quota) {
        if (in_flight < begins_at(quota)) return UINT64_MAX;
        const uint64_t halvings = uint64_t{in_flight - begins_at(quota)} * 64 / quota;
        return std::max((uint64_t{16} << 20) >> halvings, light_flow);
    }

    // Why a worker with this load does not get the packet. `flow_bytes` is what its flow has sent, or 0 for
    // a flow's first packet and for a packet with no flow.
    static std::optional<Cause> refusal(const QueueLoad& load, const ParsedPacket& packet, Share share,
                                        uint64_t flow_bytes);
};

}  // namespace idslb
