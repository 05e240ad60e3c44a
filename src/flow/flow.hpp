#pragma once

#include "config/settings.hpp"
#include "idslb/abi.h"
#include "packet/outcome.hpp"
#include "packet/parsed_packet.hpp"

namespace idslb {

using FlowId = uint32_t;
inline constexpr FlowId no_flow = IDSLB_NO_FLOW;

enum class FlowState : uint8_t {
    unused,
    inspected,
    orphaned,  // its worker is gone, or missed part of it and would reject the rest
    bypassed,
    blocked,
    retired,  // out of the index, and waiting for its worker to take the final counts
};

// What every packet of a flow touches: one cache line.
struct alignas(64) Flow {
    // Those ending in 0 have a twin for end 1 in the next bit.
    enum Mark : uint16_t {
        seen_0 = 1 << 0,
        side_0 = 1 << 2,  // which side of the pair that end is on
        fin_0 = 1 << 4,
        reset = 1 << 6,
        saw_syn = 1 << 7,
        started_by_1 = 1 << 8,
        established = 1 << 9,   // until then the flow is an opening
        reopening_0 = 1 << 10,  // a SYN from that end has asked to replace this connection
        ordering = 1 << 12,     // its packets pass through TapOrder
        needs_l7 = 1 << 13,     // and these through the RuleEvaluator
        rules_stale = 1 << 14,  // the rules have changed since it was matched
        offloaded = 1 << 15,    // the offload thread knows its id, so it may not end
    };

    FlowKey key;
    idslb_flow_counters counters;
    uint16_t last_seen;  // FlowClock seconds
    union {
        uint16_t generation;  // of the slot, when the flow was placed
        uint16_t rule;        // instead, while it is exempt: the rule that counts its packets
    };
    uint16_t marks;
    FlowState state : 3;
    Cause cause : 5;  // of the state
    uint8_t slot;

    bool has(Mark mark, unsigned end = 0) const { return (marks & (mark << end)) != 0; }
    void set(Mark mark, unsigned end = 0) { marks |= static_cast<uint16_t>(mark << end); }
    void clear(Mark mark, unsigned end = 0) { marks &= static_cast<uint16_t>(~(mark << end)); }
    bool is_exempt() const { return state == FlowState::bypassed || state == FlowState::blocked; }
    Disposition exempt_disposition() const {
        return Disposition(state == FlowState::blocked ? Outcome::blocked : Outcome::bypassed, cause);
    }
    bool has_both_fins() const { return has(fin_0, 0) && has(fin_0, 1); }
    bool is_closed() const { return has(reset) || has_both_fins(); }
    void forget_closing() { marks &= static_cast<uint16_t>(~(fin_0 | fin_0 << 1 | reset)); }
    // Adopted on the word of one end.
    bool is_provisional() const {
        return state == FlowState::orphaned && cause == Cause::predates && !has(established);
    }
    bool seen_both_ways() const { return has(seen_0, 0) && has(seen_0, 1); }
    unsigned initiator() const { return has(started_by_1) ? 1 : 0; }
    uint64_t packets() const { return counters.packets[0] + counters.packets[1]; }
    uint64_t bytes() const { return counters.bytes[0] + counters.bytes[1]; }

    void count(unsigned direction, uint32_t length) {
        ++counters.packets[direction];
        counters.bytes[direction] += length;
    }
};
static_assert(sizeof(Flow) == 64);

// The rest, which plain IPv4 packets of a running flow never touch.
struct FlowExtra {
    // How far the RuleEvaluator is with a flow whose content the rules ask about.
    enum class Phase : uint16_t { none, reading, handshake, server_spoke };

    struct Inspected {
        std::array<uint32_t, 2> next_sequence;  // for TapOrder
        union {
            uint32_t client_start;  // while reading
            uint32_t packets_left;  // of the handshake
            uint32_t generation;    // while exempt, in case it returns to its worker
        };
        uint16_t reader;
        uint16_t payload_packets;
    };
    // What a worker saw before it made its claim, for each end.
    struct [[gnu::packed]] Seen {
        uint64_t packets : 27;
        uint64_t bytes : 37;
    };

    std::array<uint32_t, 8> ipv6;
    union {
        Inspected inspected;
        std::array<Seen, 2> earlier;  // instead, once there is a claim
    };
    uint16_t claim;     // see idslb_claim(); 0 if no worker reads the counters
    uint16_t rule : 9;  // the last one that matched
    Phase phase : 2;
    bool shuntable : 1;
    bool released : 1;     // by the operator, from any block
    bool had_drop : 1;     // so it may never go uninspected
    bool has_gap : 1;      // Suricata has missed a part
    bool withdrawing : 1;  // from the NICs

    void set_aside(const idslb_flow_counters& seen) {
        for (unsigned end = 0; end < 2; ++end) {
            earlier[end] = {std::min<uint64_t>(seen.packets[end], (1 << 27) - 1),
                            std::min<uint64_t>(seen.bytes[end], (1ULL << 37) - 1)};
        }
    }
};
static_assert(sizeof(FlowExtra) == 52);

inline idslb_flow_counters totals_of(const Flow& flow, const FlowExtra& extra) {
    idslb_flow_counters totals = flow.counters;
    for (unsigned end = 0; extra.claim != 0 && end < 2; ++end) {
        totals.packets[end] += extra.earlier[end].packets;
        totals.bytes[end] += extra.earlier[end].bytes;
    }
    return totals;
}

// Follows a connection's handshake and end. Returns whether this packet answered an opening.
// A SYN-ACK alone answers nothing, or a SYN flood against a live server would fill the table.
inline bool follow_connection(Flow& flow, const ParsedPacket& packet, unsigned side) {
    const uint8_t flags = packet.tcp_flags;
    const unsigned end = packet.direction;
    if ((flags & tcp::rst) != 0) {
        flow.set(Flow::reset);
        return false;
    }
    if (!flow.has(Flow::seen_0, end)) {
        flow.set(Flow::seen_0, end);
        if (side != 0) flow.set(Flow::side_0, end);
    }
    if ((flags & tcp::fin) != 0) flow.set(Flow::fin_0, end);
    if (flow.has(Flow::established)) return false;
    if (tcp::is_syn(flags)) flow.set(Flow::saw_syn);
    return flow.seen_both_ways() && (flags & tcp::syn) == 0 &&
           (!flow.has(Flow::saw_syn) || end == flow.initiator());
}

// Anyone can forge a RST, so it shortens an entry's life only when the table needs the room.
inline uint16_t timeout_of(const Flow& flow, const FlowTimeouts& timeouts, bool crowded) {
    const uint16_t usual = flow.key.is_tcp() ? timeouts.tcp : timeouts.other;
    if (flow.state == FlowState::blocked && flow.has(Flow::established)) return usual;
    if (!flow.has(Flow::established)) return timeouts.opening;
    const bool closed = flow.has_both_fins() || (crowded && flow.has(Flow::reset));
    return closed ? std::min(timeouts.closed, usual) : usual;
}

}  // namespace idslb
