// One RX core's flows, and the only writer of their state. The rest of the program sends it events.
//
//   inspected  its packets go to its worker
//   orphaned   a TCP connection in ips whose worker is gone, or missed a part and would reject the rest
//   bypassed   its packets pass without a worker
//   blocked    its packets are dropped
//   alias      not a flow: stands for the direction of another that comes through a second tunnel
//   retired    out of the index, until its worker has read the final counts
//
//   from       to         who causes it   why
//   ---------  ---------  --------------  ---------------------------------------------------------------
//   unused     inspected  a packet        it is the first of its flow
//   inspected  alias      a packet        it is the other direction of a flow in another tunnel
//   inspected  orphaned   a packet        its worker is gone, or the connection is older than the appliance
//                         overload        one of its packets passed uninspected
//   orphaned   inspected  a packet        a worker has room to pick the connection up
//   inspected  bypassed   rule, operator  they ask for it
//   orphaned              a verdict       Suricata has bypassed it, or confirms a shunt or a rule's handshake
//   inspected  blocked    rule, operator  they ask for it
//   orphaned              a verdict       Suricata has dropped it whole, even if that verdict comes late
//   bypassed
//   blocked    bypassed   operator, rule  the block is released or gone, and a bypass remains
//   bypassed   inspected  operator, rule  nobody asks for the exemption any more. If Suricata has missed a
//   blocked                               part or let go of the flow, it is `freed` until it is picked up
//   blocked    orphaned   operator, rule  the same, but it was an orphan before
//   any other  retired    the clock       it was idle for too long, or was evicted while half-open
//                         a packet        it comes after Suricata would have forgotten its own verdict
//                         a packet        the other end has answered a new SYN on the same ports
//   retired    unused     a verdict       the worker has read the counts
//
// Forbidden:
//   - Leaving blocked for any reason but a release, a change of rules or orders, a new connection or
//     a timeout. No packet, verdict or worker failure lifts a block.
//   - Bypassing, or passing uninspected, a flow that had a drop, unless the operator asks for that.
//   - Any way out of alias or retired but the ones above. A new connection starts from unused.
//
// Transitions::is_allowed() holds the same table, and transitions.cpp the precedence between parties.
#pragma once

#include "flow/rule_evaluator.hpp"

namespace idslb {

class FlowStateMachine : Pinned {
public:
    // `memory` is as for FlowTable. A policy must live until the next one is set.
    FlowStateMachine(std::span<std::byte> memory, uint32_t capacity, const FlowPolicy& policy, FlowHost& host,
                     unsigned thread);

    void set_policy(const FlowPolicy& policy) { policy_ = &policy; }
    // Ageing follows `traffic_time`, which in a replay is the capture's.
    void set_time(Nanoseconds now, Nanoseconds traffic_time);

    // ---- Packets: packet_events.cpp and connections.cpp ----

    // Finds or starts the packet's flow. With no id, or for a related packet, call without_flow() next.
    FlowRef locate(const PacketEvent& packet, uint64_t hash);
    Effects on_packet(const PacketEvent& packet, FlowRef flow);
    // `parent` is the flow that the packet should accompany, if any.
    Effects without_flow(const PacketEvent& packet, FlowId parent);

    // The short cut for an unremarkable packet of a running flow, which a property test holds to
    // on_packet(). If the flow is inspected, its worker must be the same and have room to spare. If it
    // is exempt, Flow::may_have_lapsed() must be false.
    [[gnu::always_inline]] bool has_short_cut(FlowId id, const ParsedPacket& packet, uint32_t length) const {
        const Flow& flow = table_[id];
        if (((packet.tcp_flags & (tcp::syn | tcp::fin | tcp::rst)) |
             (packet.traits & ~ParsedPacket::ordinary) |
             (flow.marks & (Flow::ordering | Flow::rules_stale))) != 0) [[unlikely]]
            return false;
        if (flow.is_closing() && packet.payload_length == 0) [[unlikely]]
            return false;
        // A link may show one direction only, for as long as the flow lasts.
        if (!flow.has(Flow::established) &&
            ((flow.marks & (Flow::seen_0 | Flow::seen_0 << 1)) != Flow::seen_0 << packet.direction ||
             flow.cause == Cause::predates || flow.packets() == 0)) [[unlikely]]
            return false;
        return !is_followed(flow) || evaluator_.would_only_count(id, packet, length);
    }
    [[gnu::always_inline]] void take_short_cut(FlowId id, const ParsedPacket& packet, uint32_t length,
                                               Nanoseconds time, uint16_t clock) {
        Flow& flow = table_[id];
        flow.last_seen = clock;
        flow.counters.last_time_ns = time;
        flow.count(packet.direction, length);
        if (flow.rule() != no_rule) evaluator_.counts[flow.rule()].add(1, length);
        if (is_followed(flow)) evaluator_.count(id, packet, length);
    }

    // For TapOrder.
    void note_sequence(FlowId id, unsigned end, uint32_t next) {
        table_.extra(id).inspected.next_sequence[end] = next;
    }
    void stop_ordering(FlowId id) { table_[id].clear(Flow::ordering); }

    // ---- Workers: worker_events.cpp ----

    Effects on_verdict(const DispatchedPacket& packet, const idslb_verdict& verdict);
    // The packet has had its outcome by policy. A drop still counts for the rest of its flow.
    void on_late_verdict(const DispatchedPacket& packet, const idslb_verdict& verdict);
    Disposition on_no_verdict(const DispatchedPacket& packet, bool worker_may_return);
    void on_totals_read(FlowId id) { table_.release(id); }

    // ---- The operator, the NICs and the clock: state_machine.cpp ----

    // `order` is the id of a timed one. Returns whether the state changed.
    bool on_command(FlowId id, Action action, RuleId order);
    // The flow is matched again at its next packet, which a NIC must therefore not take.
    void on_new_rules(FlowId id);
    // So that a later rule with one of these ids does not take the flow for one that it has matched.
    void on_rules_removed(FlowId id, const RuleIdSet& removed);
    void forget_counts(RuleId rule) { evaluator_.counts[rule] = {}; }

    void on_offloaded(FlowId id) { table_.set_offloaded(id, true); }
    void withdraw(FlowId id) { transitions_.withdraw(id); }
    void on_nic_counts(FlowId id, unsigned direction, uint64_t packets, uint64_t bytes, Nanoseconds time);
    void on_withdrawn(FlowId id);

    // Call every millisecond or so. Goes round the table in about two seconds.
    void age(Nanoseconds elapsed);

    const FlowTable& table() const { return table_; }
    uint16_t clock() const { return clock_; }
    const std::array<RuleCount, rule_ids>& rule_counts() const { return evaluator_.counts; }
    uint64_t matches_given_up() const { return evaluator_.matches_given_up; }

private:
    static bool is_followed(const Flow& flow) {
        return flow.has(Flow::needs_l7) && flow.state == FlowState::inspected;
    }

    // state_machine.cpp
    uint32_t worker_timeout_of(FlowId id) const;
    uint16_t timeout_of(FlowId id, bool crowded) const;
    bool has_lapsed(const PacketEvent& packet, FlowId id) const;

    // connections.cpp
    FlowId start(const PacketEvent& packet, const FlowKey& key);
    FlowRef join_other_half(const PacketEvent& packet, uint64_t hash);
    FlowRef follow_alias(const PacketEvent& packet, FlowRef alias);
    FlowId replace(const PacketEvent& packet, FlowId old);
    FlowId restart(const PacketEvent& packet, FlowId old);
    bool predates_us(const ParsedPacket& packet) const;
    bool is_on_its_side(const PacketEvent& packet, const Flow& flow) const;
    bool is_late_second_crossing(const PacketEvent& packet, const Flow& flow) const;
    uint16_t digest_of_start(const PacketEvent& packet) const;
    bool starts_new_connection(const PacketEvent& packet, FlowId id);
    void follow_connection(const PacketEvent& packet, FlowId id);
    Effects ask_to_reopen(const PacketEvent& packet, FlowId id, uint16_t idle_seconds);

    // packet_events.cpp
    Effects hold_until_withdrawn(FlowId id);
    void take_pending_commands(const PacketEvent& packet, FlowId id, uint16_t idle_seconds);
    void review(const PacketEvent& packet, FlowId id);
    uint8_t slot_to_start_on(const PacketEvent& packet, const Flow& flow) const;
    bool find_worker(const PacketEvent& packet, FlowId id);
    Effects on_fragment(const PacketEvent& packet, FlowRef flow, uint8_t flags);
    Effects inspect(const PacketEvent& packet, FlowRef flow, uint8_t flags, RuleEvaluator::Request request);
    Effects finish_exempt(const PacketEvent& packet, FlowId id);
    Effects finish_orphan(const PacketEvent& packet, FlowId id);
    Effects finish_by_rule(const PacketEvent& packet, const Rule& rule);
    Effects dispatch_or_finish(uint8_t slot, const DispatchOptions& options);

    // worker_events.cpp
    FlowId flow_of(const DispatchedPacket& packet) const;
    void note_reading(const DispatchedPacket& packet, const idslb_verdict& verdict);
    void obey(FlowId id, const DispatchedPacket& packet, const idslb_verdict& verdict);
    // Under the operator's policy for that cause. A flow that passes so may become an orphan.
    Disposition uninspected(Cause cause, FlowId id) const;
    void note_passed_uninspected(FlowId id, Cause cause);

    const FlowPolicy* policy_;
    FlowHost& host_;
    FlowTable table_;
    Transitions transitions_{table_, host_};
    RuleEvaluator evaluator_;
    Nanoseconds now_ = 0;
    uint64_t last_second_ = 0;
    uint16_t clock_ = 0;  // seconds; wraps
    FlowId age_cursor_ = 0;
};

}  // namespace idslb
