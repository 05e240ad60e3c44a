#pragma once

#include "datapath/flows/flow_manager.hpp"
#include "datapath/flows/rule_evaluator.hpp"

namespace idslb {

// Given a packet and its flow, decides who sees it.
class FlowClassifier {
public:
    FlowClassifier(RxContext& context, Dispatcher& dispatcher, FlowManager& manager, Exempter& exempter,
                   OffloadLink& offload)
        : context_(context),
          dispatcher_(dispatcher),
          manager_(manager),
          exempter_(exempter),
          offload_(offload),
          evaluator_(context, exempter) {}

    // What stays the same for a burst. The compiler would load each anew after every store of a byte.
    struct Burst {
        Channel* channels;
        Egress& egress;
        Dispatcher& dispatcher;
        FlowId hidden_flow;
        uint16_t clock;
    };
    Burst start_burst() const {
        return {context_.channels.data(), context_.egress, dispatcher_, context_.hidden_flow,
                context_.flow_clock};
    }

    // The common case: an unremarkable packet of a running flow. Returns false for any other.
    [[gnu::always_inline]] bool decide_quickly(const Burst& burst, const Packet& packet, Flow& flow,
                                               FlowId id, uint64_t hash) {
        constexpr uint16_t telling_marks =
            Flow::established | Flow::ordering | Flow::needs_l7 | Flow::rules_stale;
        const ParsedPacket& parsed = packet.parsed;
        if (((flow.marks & telling_marks) ^ Flow::established) != 0 ||
            ((parsed.tcp_flags & (tcp::syn | tcp::fin | tcp::rst)) |
             (parsed.traits & ~ParsedPacket::detailed)) != 0)
            return false;
        if (flow.state == FlowState::inspected) {
            Channel& channel = burst.channels[flow.slot];
            if (flow.generation != channel.generation() || !channel.below_watermark()) return false;
            flow.last_seen = burst.clock;
            flow.count(parsed.direction, packet.length);
            burst.dispatcher.enqueue(channel, flow.slot, packet, id, id | burst.hidden_flow, hash);
        } else {
            if (!flow.is_exempt()) return false;
            flow.last_seen = burst.clock;
            flow.count(parsed.direction, packet.length);
            finish_exempt(burst.egress, packet, id, flow);
        }
        return true;
    }

    void decide(const Packet& packet, FlowId id, uint64_t hash);
    // For a packet that belongs to no flow. `host` is the flow that it should accompany, if any.
    void decide_without_flow(const Packet& packet, FlowId parent);

private:
    [[gnu::always_inline]] void finish_exempt(Egress& egress, const Packet& packet, FlowId id,
                                              const Flow& flow) {
        if (flow.rule != no_rule) context_.rule_counts[flow.rule].add(1, packet.length);
        offload_.note_packet(packet, id, flow);
        egress.finish(
            packet, flow.exempt_disposition(),
            {.rule = flow.rule, .slot = flow.cause == Cause::suricata ? flow.slot : DropReason().slot});
    }
    void finish_by_rule(const Packet& packet, const Rule& rule);
    bool is_on_its_side(const Packet& packet, const Flow& flow) const;
    bool starts_new_connection(const Packet& packet, const Flow& flow) const;
    void ask_to_reopen(const Packet& packet, FlowId id);
    void follow_lost_worker(const Packet& packet, FlowId id);
    void decide_fragment(const Packet& packet, FlowId id, uint64_t hash);
    void inspect(const Packet& packet, FlowId id, uint64_t hash, RuleEvaluator::Request request);
    void finish_orphan(const Packet& packet, FlowId id);
    void enqueue_or_finish(const Packet& packet, uint8_t slot, Dispatcher::DispatchOptions options);

    RxContext& context_;
    Dispatcher& dispatcher_;
    FlowManager& manager_;
    Exempter& exempter_;
    OffloadLink& offload_;
    RuleEvaluator evaluator_;
};

}  // namespace idslb
