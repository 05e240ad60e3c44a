#include "datapath/flow_keeper.hpp"

#include <algorithm>

namespace idslb {

FlowId FlowKeeper::start(const Packet& packet, uint64_t hash) {
    const ParsedPacket& parsed = packet.parsed;
    const FlowId id = context_.flows.insert(hash, parsed.key, parsed.ipv6);
    if (id == no_flow) return no_flow;
    Flow& flow = context_.flows[id];
    flow.last_seen = context_.flow_clock;
    if (parsed.initiator() == 1) flow.set(Flow::started_by_1);
    if ((parsed.tcp_flags & tcp::syn) != 0 && context_.wiring.ports[packet.port].needs_order)
        flow.set(Flow::ordering);
    place(id, parsed);
    return id;
}

FlowId FlowKeeper::restart(FlowId old, const Packet& syn_ack, uint64_t hash) {
    const Flow before = context_.flows[old];
    end(old);
    const FlowId id = start(syn_ack, hash);
    if (id == no_flow) return no_flow;
    Flow& flow = context_.flows[id];
    flow.seat = before.seat;  // where the SYN went
    flow.generation = before.generation;
    flow.clear(Flow::ordering);
    flow.set(Flow::saw_syn);
    flow.set(Flow::seen_0, flow.initiator());
    if (context_.wiring.ports[syn_ack.port].side == 0) flow.set(Flow::side_0, flow.initiator());
    return id;
}

void FlowKeeper::place(FlowId id, const ParsedPacket& packet) {
    Flow& flow = context_.flows[id];
    flow.seat = lender_.choose_seat(packet);
    flow.generation = context_.channels[flow.seat].generation();
}

void FlowKeeper::end(FlowId id) {
    context_.flows.retire(id);
    context_.flows.release(id);
}

void FlowKeeper::age(Nanoseconds elapsed) {
    constexpr Nanoseconds round = 2 * second;
    constexpr uint64_t most_at_once = 1024;  // a few microseconds; a huge table takes longer to go round
    FlowTable& flows = context_.flows;
    const bool crowded = flows.crowded();
    for (uint64_t left = std::min(flows.end() * std::min(elapsed, round) / round + 1, most_at_once);
         left != 0 && flows.end() != 0; --left) {
        if (++cursor_ >= flows.end()) cursor_ = 0;
        const Flow& flow = flows[cursor_];
        const auto idle = static_cast<uint16_t>(context_.flow_clock - flow.last_seen);
        if (FlowTable::is_live(flow) && idle > timeout_of(flow, context_.settings->timeouts, crowded))
            end(cursor_);
    }
}

}  // namespace idslb
