#pragma once

#include "balance/shedding.hpp"
#include "base/clock.hpp"
#include "idslb/abi.h"
#include "packet/outcome.hpp"
#include "packet/parsed_packet.hpp"
#include "rules/rule_id.hpp"

namespace idslb {

using FlowId = uint32_t;
inline constexpr FlowId no_flow = IDSLB_NO_FLOW;

// state_machine.hpp says what each means, and how a flow gets there.
enum class FlowState : uint8_t { unused, inspected, orphaned, bypassed, blocked, alias, retired };
inline constexpr size_t flow_states = 7;

// What every packet of a flow touches: one cache line.
struct alignas(64) Flow {
    // Those ending in 0 have a twin for end 1 in the next bit. The top two bits belong to unread().
    enum Mark : uint16_t {
        seen_0 = 1 << 0,
        side_0 = 1 << 2,  // which side of the pair that end is on
        reset = 1 << 4,
        picked_up = IDSLB_PICK_UP,  // its worker did not see it start
        started_by_1 = IDSLB_CLIENT_IS_END_1,
        fin_0 = 1 << 7,
        established = 1 << 9,  // until then the flow is half-open
        ordering = 1 << 10,    // its packets pass through TapOrder
        needs_l7 = 1 << 11,    // and these through the RuleEvaluator
        rules_stale = 1 << 12,
        offloaded = 1 << 13,  // the offload thread knows its id, so it may not end
    };

    static constexpr unsigned unread_shift = 14;
    static constexpr uint16_t max_generation = 0x7fff;

    FlowKey key;
    idslb_packed_counters counters;
    uint16_t last_seen;                // in seconds of the core's flow clock
    uint16_t generation_or_rule : 15;  // read it through the two functions below
    bool is_unread : 1;
    uint16_t marks;
    FlowState state : 3;
    Cause cause : 5;  // of the state
    uint8_t slot;

    bool has(Mark mark, unsigned end = 0) const { return (marks & (mark << end)) != 0; }
    void set(Mark mark, unsigned end = 0) { marks |= static_cast<uint16_t>(mark << end); }
    void clear(Mark mark, unsigned end = 0) { marks &= static_cast<uint16_t>(~(mark << end)); }

    bool is_exempt() const { return state == FlowState::bypassed || state == FlowState::blocked; }
    // Of its slot, when the flow was placed.
    uint16_t generation() const { return is_exempt() ? 0 : generation_or_rule; }
    // The rule or timed order that counts an exempt flow's packets.
    RuleId rule() const { return is_exempt() ? generation_or_rule : no_rule; }
    Disposition exempt_disposition() const {
        return Disposition(state == FlowState::blocked ? Outcome::blocked : Outcome::bypassed, cause);
    }
    uint8_t pick_up_flags() const { return has(picked_up) ? marks & (picked_up | started_by_1) : 0; }

    // Why its worker could not read its latest payload.
    idslb_unread unread() const {
        return is_unread ? static_cast<idslb_unread>((marks >> unread_shift) + 1) : IDSLB_READ;
    }
    void set_unread(idslb_unread reason) {
        is_unread = reason != IDSLB_READ;
        marks =
            static_cast<uint16_t>(marks % (1 << unread_shift) | (is_unread ? reason - 1 : 0) << unread_shift);
    }

    bool has_both_fins() const { return has(fin_0, 0) && has(fin_0, 1); }
    bool is_closing() const { return (marks & (reset | fin_0 | fin_0 << 1)) != 0; }
    bool is_closed() const { return has(reset) || has_both_fins(); }
    bool seen_both_ways() const { return has(seen_0, 0) && has(seen_0, 1); }
    unsigned initiator() const { return has(started_by_1) ? 1 : 0; }
    uint64_t packets() const {
        const idslb_flow_counters counts = idslb_unpack_counters(&counters);
        return counts.packets[0] + counts.packets[1];
    }
    uint64_t bytes() const {
        const idslb_flow_counters counts = idslb_unpack_counters(&counters);
        return counts.bytes[0] + counts.bytes[1];
    }

    // A flow that is answered, or heavy enough to be shed, needs no share of a worker's queue.
    Share share() const {
        if (has(established)) return Share::none;
        if (bytes() > Shedding::light_flow && packets() > 1) return Share::none;
        if (key.is_tcp()) return Share::half_open_tcp;
        return key.is_tcp_or_udp() ? Share::new_udp : Share::other_ip;
    }
    // No worker's timeout is under a second.
    bool may_have_lapsed(Nanoseconds time) const { return time >= counters.last_time_ns + second; }

    void count(unsigned direction, uint64_t length, uint64_t count = 1) {
        const uint64_t sum = counters.packets[direction] + count;
        counters.packets[direction] = static_cast<uint32_t>(sum);
        counters.bytes[direction] += length + (sum >> 32 << IDSLB_BYTE_BITS);
    }
};
static_assert(sizeof(Flow) == 64 && IDSLB_UNREAD_COUNT <= 5);

// What a flow's worker has done with it.
enum class WorkerAction : uint8_t { none, bypass, shunt, block };

// The rest, which plain IPv4 packets of a running flow never touch.
struct FlowExtra {
    // How far the RuleEvaluator is with a flow whose content the rules ask about.
    enum class Phase : uint8_t { none, reading, handshake, server_spoke };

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
    uint16_t claim;         // see idslb_claim(); 0 if no worker reads the counters
    uint16_t server_start;  // a digest of the SYN-ACK's sequence number; 0 if none was seen

    // What each party asks for. Transitions::resolve() ranks them.
    Action by_command : 2;  // with no time limit; never a release, which leaves no mark
    Action by_order : 2;    // with one
    Action by_rule : 2;
    WorkerAction by_worker : 2;

    uint8_t reopening : 2;  // a bit for each end: its SYN has asked to replace this connection
    uint8_t joined : 2;     // its packets come through another tunnel
    uint8_t untrusted : 2;  // its tunnel is not among the trusted
    Phase phase : 2;

    RuleId rule : 9;   // the last [[rule]] that matched
    bool saw_syn : 1;  // with `reopening`: its worker has had that SYN
    bool shuntable : 1;
    bool had_drop : 1;         // so it may never go uninspected
    bool has_gap : 1;          // Suricata has missed a part
    bool withdrawing : 1;      // from the NICs
    bool blocked_end : 1;      // whose packet matched the rule that blocks it
    bool is_owed_pick_up : 1;  // it was freed, or began outside ips, and no worker in ips has had it since

    bool is_released() const { return by_order == Action::release; }
};
static_assert(sizeof(FlowExtra) == 56);

inline idslb_flow_counters totals_of(const Flow& flow, const FlowExtra& extra) {
    idslb_flow_counters totals = idslb_unpack_counters(&flow.counters);
    for (unsigned end = 0; extra.claim != 0 && end < 2; ++end) {
        totals.packets[end] += extra.earlier[end].packets;
        totals.bytes[end] += extra.earlier[end].bytes;
    }
    return totals;
}

}  // namespace idslb
