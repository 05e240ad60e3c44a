#pragma once

#include "datapath/flow_keeper.hpp"
#include "datapath/screener.hpp"

namespace idslb {

// Given a packet and its flow, decides who sees it.
class Decider {
public:
    Decider(RxContext& context, Lender& lender, FlowKeeper& keeper, Exempter& exempter, OffloadLink& offload)
        : context_(context),
          lender_(lender),
          keeper_(keeper),
          exempter_(exempter),
          offload_(offload),
          screener_(context, exempter) {}

    // The common case: an unremarkable packet of a running flow. Returns false for any other.
    [[gnu::always_inline]] bool decide_quickly(const Packet& packet, FlowId id, uint64_t hash) {
        constexpr uint16_t telling_marks = Flow::answered | Flow::ordering | Flow::watched | Flow::unreviewed;
        const ParsedPacket& parsed = packet.parsed;
        Flow& flow = context_.flows[id];
        if ((flow.marks & telling_marks) != Flow::answered ||
            (parsed.tcp_flags & (tcp::syn | tcp::fin | tcp::rst)) != 0 ||
            (parsed.traits & ~ParsedPacket::detailed) != 0) {
            return false;
        }
        const Channel& channel = context_.channels[flow.seat];
        const bool lends = flow.state == FlowState::inspected;
        if (lends ? flow.generation != channel.generation() || !channel.is_relaxed() : !flow.is_exempt())
            return false;
        flow.last_seen = context_.flow_clock;
        flow.count(parsed.direction, packet.length);
        if (lends) {
            lender_.lend(flow.seat, packet, id, hash);
        } else {
            finish_exempt(packet, id, flow);
        }
        return true;
    }

    void decide(const Packet& packet, FlowId id, uint64_t hash);
    // For a packet that belongs to no flow. `host` is the flow that it should accompany, if any.
    void decide_without_flow(const Packet& packet, FlowId host);

private:
    void finish_exempt(const Packet& packet, FlowId id, const Flow& flow) {
        context_.rule_counts[flow.rule].add(1, packet.length);
        offload_.note_packet(packet, id, flow);
        context_.egress.finish(packet, flow.exempt_fate());
    }

    void finish_by_rule(const Packet& packet, const Rule& rule);
    bool is_on_its_side(const Packet& packet, const Flow& flow) const;
    bool starts_new_connection(const Packet& packet, const Flow& flow) const;
    void ask_to_reopen(const Packet& packet, FlowId id);
    void follow_lost_worker(const Packet& packet, FlowId id);
    void decide_fragment(const Packet& packet, FlowId id, uint64_t hash);
    void inspect(const Packet& packet, FlowId id, uint64_t hash, Screener::Request request);
    void finish_orphan(const Packet& packet, FlowId id);
    void lend_or_finish(const Packet& packet, uint8_t seat, Lender::Terms terms);

    RxContext& context_;
    Lender& lender_;
    FlowKeeper& keeper_;
    Exempter& exempter_;
    OffloadLink& offload_;
    Screener screener_;
};

}  // namespace idslb
