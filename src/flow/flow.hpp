#pragma once

#include "balance/shedding.hpp"
#include "base/clock.hpp"
#include "flow/connection.hpp"
#include "flow/coverage.hpp"
#include "idslb/abi.h"
#include "packet/outcome.hpp"
#include "packet/parsed_packet.hpp"
#include "rules/rule_id.hpp"

namespace idslb {

using FlowId = uint32_t;
inline constexpr FlowId no_flow = IDSLB_NO_FLOW;

// What becomes of an entry's packets. For a flow it follows from its verdict and its coverage.
enum class FlowState : uint8_t {
    unused,
    inspected,  // they go to its worker
    orphaned,   // they would, but its coverage is broken
    bypassed,
    blocked,
    alias,    // no flow: stands for the direction of another that comes through a second tunnel
    retired,  // out of the index, until its worker has read the final counts
};
inline constexpr auto flow_state_names = std::to_array<std::string_view>(
    {"unused", "inspected", "orphaned", "bypassed", "blocked", "alias", "retired"});
inline constexpr size_t flow_states = flow_state_names.size();

// What every packet of a flow touches: one cache line.
struct alignas(64) Flow {
    static constexpr uint16_t max_generation = (1 << 12) - 1;

    FlowKey key;
    idslb_packed_counters counters;
    uint16_t last_seen;                // in seconds of the core's flow clock
    uint16_t generation_or_rule : 12;  // read it through the two functions below
    bool needs_l7 : 1;                 // its packets pass through the RuleEvaluator
    bool rules_stale : 1;              // its next packet does
    bool ordering : 1;                 // its packets pass through TapOrder
    bool offloaded : 1;                // the offload thread knows its id, so it may not end
    // Only Transitions writes the next four.
    Connection connection;
    Coverage coverage;
    FlowState state : 3;
    Cause cause : 5;  // of the state
    uint8_t slot;

    bool is_exempt() const { return state == FlowState::bypassed || state == FlowState::blocked; }
    // Of its slot, when the flow was placed.
    uint16_t generation() const { return is_exempt() ? 0 : generation_or_rule; }
    // The rule or timed order that counts an exempt flow's packets.
    RuleId rule() const { return is_exempt() ? generation_or_rule : no_rule; }
    Disposition exempt_disposition() const {
        return Disposition(state == FlowState::blocked ? Outcome::blocked : Outcome::bypassed, cause);
    }
    // A connection that is older than the appliance, and of which only one direction has been seen.
    bool is_provisional() const { return cause == Cause::predates && !connection.is_established(); }

    // The descriptor's flags that have a worker pick it up.
    uint8_t pick_up_flags() const { return IDSLB_PICK_UP | connection.client() * IDSLB_CLIENT_IS_END_1; }
    uint8_t usual_flags() const { return coverage.state() == Coverage::picked_up ? pick_up_flags() : 0; }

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
        if (connection.is_established()) return Share::none;
        if (bytes() > Shedding::light_flow && packets() > 1) return Share::none;
        if (key.is_tcp()) return Share::half_open_tcp;
        return key.is_tcp_or_udp() ? Share::new_udp : Share::other_ip;
    }
    // A bypassed connection outlives Suricata's flow, or an IPS would drop the rest of it.
    bool ends_with_workers_flow() const {
        if (cause != Cause::suricata) return false;
        return state != FlowState::bypassed || !key.is_tcp();
    }
    // No worker's timeout is under a second.
    bool may_have_lapsed(Nanoseconds time) const {
        return time >= counters.last_time_ns + second && ends_with_workers_flow();
    }

    void count(unsigned direction, uint64_t length, uint64_t count = 1) {
        const uint64_t sum = counters.packets[direction] + count;
        counters.packets[direction] = static_cast<uint32_t>(sum);
        counters.bytes[direction] += length + (sum >> 32 << IDSLB_BYTE_BITS);
    }
};
static_assert(sizeof(Flow) == 64 && rule_ids <= Flow::max_generation);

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
        uint64_t target_context;      // of an alias: the tunnel in its flow's key
    };
    uint16_t claim;         // see idslb_claim(); 0 if no worker reads the counters
    uint16_t server_start;  // a digest of the SYN-ACK's sequence number; 0 if none was seen

    // What each party asks for. verdict_on() ranks them.
    Action by_command : 2;  // with no time limit; never a release, which leaves no mark
    Action by_order : 2;    // with one
    Action by_rule : 2;
    WorkerAction by_worker : 2;

    uint8_t reopening : 2;  // a bit for each end: its SYN has asked to replace this connection
    uint8_t joined : 2;     // its packets come through another tunnel
    uint8_t untrusted : 2;  // its tunnel is not among the trusted
    Phase phase : 2;

    RuleId rule : 10;         // the last [[rule]] that matched
    bool worker_has_syn : 1;  // the one that asked to replace this connection
    bool shuntable : 1;
    bool had_drop : 1;       // so it may never go uninspected
    bool had_flow_drop : 1;  // its worker drops all of it, until that starts over
    bool withdrawing : 1;    // from the NICs
    bool blocked_end : 1;    // whose packet matched the rule that blocks it

    bool is_released() const { return by_order == Action::release; }
    bool must_not_pass_unread() const { return had_drop && !is_released(); }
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
