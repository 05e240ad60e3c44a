#pragma once

#include "datapath/flow_keeper.hpp"

namespace idslb {

// Given a packet and its flow, decides who sees it.
class Decider {
public:
    Decider(RxContext& context, Lender& lender, FlowKeeper& keeper)
        : context_(context), lender_(lender), keeper_(keeper) {}

    // The common case: an unremarkable packet of a running flow. Returns false for any other.
    [[gnu::always_inline]] bool decide_quickly(const Packet& packet, FlowId id, uint64_t hash) {
        constexpr uint16_t telling_marks = Flow::answered | Flow::ordering;
        const ParsedPacket& parsed = packet.parsed;
        Flow& flow = context_.flows[id];
        if ((flow.marks & telling_marks) != Flow::answered ||
            (parsed.tcp_flags & (tcp::syn | tcp::fin | tcp::rst)) != 0 ||
            (parsed.traits & ~ParsedPacket::detailed) != 0) {
            return false;
        }
        const Channel& channel = context_.channels[flow.seat];
        if (flow.state != FlowState::inspected || flow.generation != channel.generation() ||
            !channel.is_relaxed())
            return false;
        flow.last_seen = context_.flow_clock;
        flow.count(parsed.direction, packet.length);
        lender_.lend(flow.seat, packet, id, hash);
        return true;
    }

    void decide(const Packet& packet, FlowId id, uint64_t hash);

    // For a packet that belongs to no flow. `host` is the flow that it should accompany, if any.
    void decide_without_flow(const Packet& packet, FlowId host);

private:
    bool confirms_reopening(const Packet& packet, const Flow& flow) const;
    void ask_to_reopen(const Packet& packet, FlowId id);
    void follow_lost_worker(const Packet& packet, FlowId id);
    void inspect(const Packet& packet, FlowId id, uint64_t hash);
    std::optional<Cause> try_to_lend(uint8_t seat, const Packet& packet, FlowId id, uint64_t hash,
                                     uint8_t flags);

    RxContext& context_;
    Lender& lender_;
    FlowKeeper& keeper_;
};

}  // namespace idslb
