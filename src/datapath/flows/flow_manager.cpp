#include "datapath/flows/flow_manager.hpp"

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
    if (!context_.settings->rules.is_empty()) flow.set(Flow::unreviewed);
    place(id, parsed);
    offload_.note_new_flow(packet);
    if (predates_us(parsed)) context_.flows.set_state(id, FlowState::orphaned, Cause::predates);
    return id;
}

// Once an opening has been evicted, an unknown connection may be one that we have forgotten.
bool FlowKeeper::predates_us(const ParsedPacket& packet) const {
    return context_.now < context_.settings->adopt_until && packet.key.is_tcp() &&
           (packet.tcp_flags & (tcp::syn | tcp::rst | tcp::ack)) == tcp::ack &&
           context_.settings->failure.pass_existing && context_.flows.census().openings_evicted == 0;
}

FlowId FlowKeeper::restart(FlowId old, const Packet& packet, uint64_t hash) {
    const uint8_t seat = context_.flows[old].seat;
    lender_.disown(seat, old);
    end(old);
    const FlowId id = start(packet, hash);
    if (id == no_flow) return no_flow;
    Flow& flow = context_.flows[id];
    flow.clear(Flow::ordering);
    if (!lender_.takes_new_flows(seat) && tcp::is_syn(packet.parsed.tcp_flags)) return id;
    flow.seat = seat;  // its worker knows the old connection, and has seen the SYN
    flow.generation = context_.channels[seat].generation();
    if (tcp::is_syn(packet.parsed.tcp_flags)) return id;
    flow.set(Flow::saw_syn);
    flow.set(Flow::seen_0, flow.initiator());
    if (context_.wiring.ports[packet.port].side == 0) flow.set(Flow::side_0, flow.initiator());
    return id;
}

void FlowKeeper::place(FlowId id, const ParsedPacket& packet) {
    Flow& flow = context_.flows[id];
    flow.seat = lender_.choose_seat_with_room(packet);
    if (!flow.is_exempt()) flow.generation = context_.channels[flow.seat].generation();
}

// A worker that reports a flow's counts gets to read them a last time.
void FlowKeeper::end(FlowId id) {
    const uint8_t seat = context_.flows[id].seat;
    context_.flows.retire(id);
    if (context_.flows.extra(id).claim != 0 && context_.channels[seat].is_relaxed()) {
        lender_.lend(seat, {nullptr, 0, 0, 0, id, IDSLB_FLOW_ENDED, 0, 0, 0},
                     {nullptr, id, 0, 0, Loan::notice});
    } else {
        context_.flows.release(id);
    }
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
        if (!FlowTable::is_live(flow) || idle <= timeout_of(flow, context_.settings->timeouts, crowded))
            continue;
        if (flow.has(Flow::offloaded)) {
            offload_.withdraw(cursor_);
        } else {
            end(cursor_);
        }
    }
}

}  // namespace idslb
