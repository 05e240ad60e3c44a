#pragma once

#include "flow/policy.hpp"
#include "flow/transitions.hpp"
#include "rules/l7/reader_pool.hpp"

namespace idslb {

// Matches flows against the rules, the timed orders and the shunt limits. A part of FlowStateMachine.
class RuleEvaluator {
public:
    // What to ask of the worker along with a packet of an inspected flow.
    struct Request {
        Cause shunt_for = Cause::none;
        bool then_block = false;  // this packet too
    };

    RuleEvaluator(FlowTable& table, Transitions& transitions, const FlowPolicy* const& policy,
                  unsigned thread)
        : table_(table), transitions_(transitions), policy_(policy), readers_(thread) {}

    void note_new_policy();
    // For a flow that is new, or older than the rules. May change its state.
    void review(const PacketEvent& packet, FlowId id);
    // For each packet of a flow with the mark needs_l7, once it is counted. May change its state.
    Request follow(const PacketEvent& packet, FlowId id);
    // Whether follow() would do no more than count() does, once the flow has counted this packet.
    [[gnu::always_inline]] bool would_only_count(FlowId id, const ParsedPacket& packet,
                                                 uint32_t length) const {
        const FlowExtra& extra = table_.extra(id);
        if (extra.phase != FlowExtra::Phase::none) return false;
        if (!extra.shuntable || extra.had_drop) return extra.rule != no_rule;
        return !is_past_limit(extra.inspected.payload_packets + (packet.payload_length != 0 ? 1 : 0),
                              table_[id].bytes() + length);
    }
    [[gnu::always_inline]] void count(FlowId id, const ParsedPacket& packet, uint32_t length) {
        FlowExtra& extra = table_.extra(id);
        if (extra.rule != no_rule) {
            counts[extra.rule].add(1, length);
            unenforced_packets += unenforced_rules_[extra.rule] ? 1 : 0;
        }
        uint16_t& packets = extra.inspected.payload_packets;
        packets = static_cast<uint16_t>(std::min(packets + (packet.payload_length != 0 ? 1 : 0), UINT16_MAX));
    }
    // The rule for a packet that no entry speaks for: a fragment, a related packet, or a SYN on an old entry.
    const Rule* rule_for(const PacketEvent& packet, const Content& content) const;
    PacketLayers layers_of(const PacketEvent& packet) const;

    std::array<RuleCount, rule_ids> counts{};
    uint64_t matches_given_up = 0;
    uint64_t unenforced_packets = 0;

private:
    const RuleSet& rules() const { return policy_->rules; }
    bool is_past_limit(uint64_t payload_packets, uint64_t bytes) const {
        const BypassSettings& limits = rules().bypass;
        return (limits.after_packets != 0 && payload_packets >= limits.after_packets) ||
               (limits.after_bytes != 0 && bytes >= limits.after_bytes);
    }
    const Rule* unless_untrusted(const Rule* rule, FlowId id) const;
    bool is_blocked_in_other_tunnel(const PacketEvent& packet, FlowId id) const;
    void review_rules(const PacketEvent& packet, const PacketLayers& layers, FlowId id);
    void take_rule(FlowId id, const Rule* rule);
    void note_hit(FlowId id, const Rule& rule);
    Request read(const PacketEvent& packet, FlowId id);
    Request follow_handshake(const PacketEvent& packet, FlowId id);
    Request end_handshake(FlowId id) const;

    FlowTable& table_;
    Transitions& transitions_;
    const FlowPolicy* const& policy_;
    ReaderPool readers_;
    RuleIdSet unenforced_rules_;
};

}  // namespace idslb
