// One RX core's flows, and the only writer of their state. The rest of the program sends it events, and
// carries out the effects that it returns. It calls nothing back.
//
// A flow is three small machines: connection.hpp, coverage.hpp and verdict.hpp. The files of this class
// turn what happens into their events, and Transitions steps them.
//
// Two promises hold through every sequence of events, which a property test checks:
//   - No packet, verdict or worker failure lifts a block. Only a release, a change of rules or orders, a new
//     connection or a timeout does.
//   - A flow that had a drop is never bypassed or passed uninspected, unless the operator asks for that.
#pragma once

#include <cstdlib>

#include "flow/policy.hpp"
#include "flow/rule_evaluator.hpp"
#include "flow/sequence_watch.hpp"

namespace idslb {

class FlowStateMachine : Pinned {
public:
    // `memory` is as for FlowTable. A policy must live until the next one is set.
    FlowStateMachine(std::span<std::byte> memory, uint32_t capacity, const FlowPolicy& policy,
                     unsigned thread);

    void set_policy(const FlowPolicy& policy);
    // Ageing follows `traffic_time`, which in a replay is the capture's.
    void set_time(Nanoseconds now, Nanoseconds traffic_time);

    // What the events so far have left to do. The caller carries it out, in order, and clears it.
    std::vector<FlowEffect>& flow_effects() { return transitions_.effects; }
    // The machines' steps are added to `steps`, until this is called with null.
    void trace_into(FlowSteps* steps) { transitions_.trace = steps; }
    // What a restart must not forget goes to `feed` from now on.
    void store_verdicts_in(VerdictFeed* feed) { table_.feed = feed; }

    // ---- Packets: entries.cpp, moves.cpp, packet_events.cpp, reopening.cpp and worker_choice.cpp ----

    // Finds or starts the packet's flow. With no id, or for a related packet, call without_flow() next.
    FlowRef locate(const PacketEvent& packet, uint64_t hash);
    Effects on_packet(const PacketEvent& packet, FlowRef flow, const WorkerView& workers);
    // `parent` is the flow that the packet should accompany, if any.
    Effects without_flow(const PacketEvent& packet, FlowId parent, const WorkerView& workers);

    // The short cut for an unremarkable packet of a running flow, which a property test holds to
    // on_packet(). If the flow is inspected, its worker must be the same and have room to spare. If it
    // is exempt, Flow::may_have_lapsed() must be false.
    [[gnu::always_inline]] bool has_short_cut(FlowId id, const ParsedPacket& packet, uint32_t length) const {
        const Flow& flow = table_[id];
        const unsigned telling_flags = packet.tcp_flags & (tcp::syn | tcp::fin | tcp::rst);
        const unsigned unusual_traits = packet.traits & ~ParsedPacket::ordinary;
        if ((telling_flags | unusual_traits) != 0 || flow.ordering || flow.rules_stale) [[unlikely]]
            return false;
        if (flow.connection.state() != Connection::open && !stays_as_it_is(flow, packet)) [[unlikely]]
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

    // On a shared link, this is the last condition for an inspected TCP packet. It notes one that meets it.
    bool follows_in_sequence(const PacketEvent& packet, FlowId id);
    // What that reads can lie in two cache lines.
    void prefetch_sequences(FlowId id) const {
        __builtin_prefetch(&watched_[id].watch, 1);
        __builtin_prefetch(&watched_[id].round, 1);
    }

    // For TapOrder.
    void note_sequence(FlowId id, unsigned end, uint32_t next) {
        table_.extra(id).inspected.next_sequence[end] = next;
    }
    void stop_ordering(FlowId id) { table_[id].ordering = false; }

    // ---- Workers: worker_events.cpp ----

    // `offer` is what asked for the dispatch.
    Effects on_dispatch(const PacketEvent& packet, const Effects& offer, DispatchResult result,
                        const WorkerView& workers);
    Effects on_verdict(const DispatchedPacket& packet, const idslb_verdict& verdict);
    // The packet has had its outcome by policy. A drop still counts for the rest of its flow.
    void on_late_verdict(const DispatchedPacket& packet, const idslb_verdict& verdict);
    Disposition on_no_verdict(const DispatchedPacket& packet, bool worker_may_return);
    void on_totals_read(FlowId id) { table_.release(id); }

    // ---- The operator, the NICs and the clock: state_machine.cpp ----

    // `order` is the id of a timed one. Returns whether the state changed.
    bool on_command(FlowId id, Action action, RuleId order);
    // Takes back the drops of a signature that the policy allows for this flow, if nothing else has dropped
    // any of it. Returns whether that has freed the flow.
    bool free_if_allowed(FlowId id);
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
    uint64_t unenforced_packets() const { return evaluator_.unenforced_packets; }

private:
    static bool is_followed(const Flow& flow) { return flow.needs_l7 && flow.state == FlowState::inspected; }
    // A link may show one direction only, for as long as the flow lasts.
    [[gnu::always_inline]] static bool stays_as_it_is(const Flow& flow, const ParsedPacket& packet) {
        if (flow.is_provisional()) return false;
        if (flow.connection.is_closing() && packet.payload_length == 0) return false;  // it may cross twice
        return flow.connection.is_unchanged_by_data(packet.direction);
    }

    // state_machine.cpp
    uint32_t worker_timeout_of(FlowId id) const;
    uint16_t timeout_of(FlowId id, bool crowded) const;
    uint32_t shortest_timeout() const;
    bool has_expired(FlowId id, uint32_t shortest, bool crowded) const;
    bool has_lapsed(const PacketEvent& packet, FlowId id) const;

    // entries.cpp
    FlowId add_entry(const PacketEvent& packet, const FlowKey& key);
    FlowId replace_entry(const PacketEvent& packet, FlowId old);
    FlowRef join_other_half(const PacketEvent& packet, uint64_t hash);
    FlowRef follow_alias(const PacketEvent& packet, FlowRef alias);

    // moves.cpp
    SequenceWatch& watch_of(FlowId id);
    std::optional<Effects> await_other_side(const PacketEvent& packet, FlowId id, const WorkerView& workers);
    SequenceWatch::Finding watch_sequences(const PacketEvent& packet, FlowId id);

    // reopening.cpp
    bool is_on_its_side(const PacketEvent& packet, const Flow& flow) const;
    bool is_late_second_crossing(const PacketEvent& packet, const Flow& flow) const;
    uint16_t digest_of_start(const PacketEvent& packet) const;
    bool starts_new_connection(const PacketEvent& packet, FlowId id);
    FlowId reopen(const PacketEvent& packet, FlowId old, const WorkerView& workers);
    Effects ask_to_reopen(const PacketEvent& packet, FlowId id, uint16_t idle_seconds,
                          const WorkerView& workers);

    // stored/restoring.cpp
    bool restore(const PacketEvent& packet, FlowId id);
    void restore_connection(const PacketEvent& packet, FlowId id, const StoredVerdict& verdict);
    void end_earlier_verdict(FlowId id) const;

    // worker_choice.cpp
    void place(FlowId id, uint8_t slot, const WorkerView& workers);
    void place_to_start_over(const PacketEvent& packet, FlowId id, const WorkerView& workers);
    bool is_older_than_appliance(const PacketEvent& packet) const;
    void note_unseen_start(FlowId id);
    void begin(const PacketEvent& packet, FlowId id, const WorkerView& workers);
    void replace_worker(const PacketEvent& packet, FlowId id, const WorkerView& workers);
    bool pick_up_orphan(const PacketEvent& packet, FlowId id, const WorkerView& workers);
    bool find_worker(const PacketEvent& packet, FlowId id, const WorkerView& workers);
    Effects finish_orphan(const PacketEvent& packet, FlowId id, const WorkerView& workers);

    // packet_events.cpp
    Effects hold_until_withdrawn(FlowId id);
    void take_pending_commands(const PacketEvent& packet, FlowId id, uint16_t idle_seconds);
    void review_rules(const PacketEvent& packet, FlowId id);
    void follow_connection(const PacketEvent& packet, FlowId id);
    Effects route(const PacketEvent& packet, FlowRef flow, bool starts_over, const WorkerView& workers);
    Effects route_fragment(const PacketEvent& packet, FlowRef flow, bool starts_over,
                           const WorkerView& workers);
    Effects route_blocked_fragment(const PacketEvent& packet, FlowId id, const WorkerView& workers);
    Effects inspect(const PacketEvent& packet, FlowRef flow, bool starts_over,
                    RuleEvaluator::Request request);
    Effects finish_exempt(const PacketEvent& packet, FlowId id);
    Effects finish_by_rule(const PacketEvent& packet, const Rule& rule);

    // worker_events.cpp
    void exempt_without_verdict(FlowId id, const DispatchOptions& options, DispatchResult result);
    Effects on_refusal(const PacketEvent& packet, const Effects& offer, Cause cause);
    FlowId flow_of(const DispatchedPacket& packet) const;
    void note_reading(const DispatchedPacket& packet, const idslb_verdict& verdict);
    void note_drop(FlowId id, const idslb_verdict& verdict);
    void obey(FlowId id, const DispatchedPacket& packet, const idslb_verdict& verdict);
    // Under the operator's policy for that cause.
    Disposition uninspected(Cause cause, FlowId id) const;
    void note_passed_uninspected(FlowId id, Cause cause);

    struct Watched {
        SequenceWatch watch;
        uint32_t round;
    };

    const FlowPolicy* policy_;
    FlowTable table_;
    Transitions transitions_{table_};
    RuleEvaluator evaluator_;
    // NOLINTNEXTLINE(*-avoid-c-arrays): by flow, from calloc(), so that untouched pages take no memory
    std::unique_ptr<Watched[], void (*)(void*)> watched_;
    uint32_t watch_round_ = 0;  // how often the link has become a shared one
    bool shares_link_ = false;
    Nanoseconds now_ = 0;
    uint64_t last_second_ = 0;
    uint16_t clock_ = 0;  // seconds; wraps
    FlowId age_cursor_ = 0;
};

}  // namespace idslb
