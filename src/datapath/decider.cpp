#include "datapath/decider.hpp"

namespace idslb {

void Decider::decide(const Packet& packet, FlowId id, uint64_t hash) {
    const ParsedPacket& parsed = packet.parsed;
    FlowTable& flows = context_.flows;
    if (confirms_reopening(packet, flows[id])) id = keeper_.restart(id, packet, hash);
    if (id == no_flow) return decide_without_flow(packet, no_flow);

    Flow& flow = flows[id];
    flow.last_seen = context_.flow_clock;
    if (flow.state == FlowState::inspected && !context_.channels[flow.seat].serves(flow.generation))
        follow_lost_worker(packet, id);
    if (tcp::is_syn(parsed.tcp_flags) && (flow.has(Flow::answered) || flow.state != FlowState::inspected)) {
        return ask_to_reopen(packet, id);
    }
    if (follow_connection(flow, parsed, context_.wiring.ports[packet.port].side)) flows.mark_answered(id);
    flow.count(parsed.direction, packet.length);
    if (flow.state == FlowState::inspected) return inspect(packet, id, hash);
    context_.channels[flow.seat].count_missed();
    context_.egress.finish(packet, context_.uninspected(flow.cause));
}

// Only a TCP connection in ips is tied to its worker. Anything else is better inspected elsewhere.
void Decider::follow_lost_worker(const Packet& packet, FlowId id) {
    const Flow& flow = context_.flows[id];
    const bool had_session = flow.generation != 0 && (flow.has(Flow::saw_syn) || flow.has(Flow::answered));
    if (context_.ips && flow.key.is_tcp() && had_session) {
        context_.flows.set_state(id, FlowState::orphaned, Cause::orphaned);
    } else {
        keeper_.place(id, packet.parsed);
    }
}

// A SYN on an old entry is inspected, but changes nothing yet: anyone can forge one.
void Decider::ask_to_reopen(const Packet& packet, FlowId id) {
    Flow& flow = context_.flows[id];
    if (flow.state != FlowState::inspected && !context_.channels[flow.seat].is_open())
        keeper_.place(id, packet.parsed);
    const auto refusal = try_to_lend(flow.seat, packet, no_flow, 0, IDSLB_OPENS);
    if (refusal) context_.egress.finish(packet, context_.uninspected(*refusal));
    if (!refusal || flow.state != FlowState::orphaned) flow.set(Flow::reopening);
}

// The server's answer is the proof, and inline it must come from the server's side of the wire.
bool Decider::confirms_reopening(const Packet& packet, const Flow& flow) const {
    if (!flow.has(Flow::reopening) || !tcp::is_syn_ack(packet.parsed.tcp_flags)) return false;
    if (context_.wiring.mode == Mode::ids || context_.wiring.replay) return true;
    const unsigned end = packet.parsed.direction;
    const bool on_side_1 = context_.wiring.ports[packet.port].side != 0;
    return flow.has(Flow::seen_0, end) ? on_side_1 == flow.has(Flow::side_0, end)
                                       : on_side_1 != flow.has(Flow::side_0, end ^ 1);
}

void Decider::inspect(const Packet& packet, FlowId id, uint64_t hash) {
    const Flow& flow = context_.flows[id];
    const bool opens = tcp::is_syn(packet.parsed.tcp_flags);
    auto refusal = try_to_lend(flow.seat, packet, id, hash, opens ? IDSLB_OPENS : 0);
    if (!refusal) return;
    const Fate fate = context_.uninspected(*refusal);
    if (fate.passes()) context_.note_passed_uninspected(id, *refusal);
    context_.egress.finish(packet, fate);
}

void Decider::decide_without_flow(const Packet& packet, FlowId host) {
    const Flow* flow = host != no_flow ? &context_.flows[host] : nullptr;
    const bool accompanies = flow != nullptr && context_.channels[flow->seat].is_open() &&
                             context_.channels[flow->seat].serves(flow->generation);
    const uint8_t seat = accompanies ? flow->seat : lender_.choose_seat(packet.parsed);
    if (const auto refusal = try_to_lend(seat, packet, no_flow, 0, 0))
        context_.egress.finish(packet, context_.uninspected(*refusal));
}

// Returns why not, if the packet was not lent.
std::optional<Cause> Decider::try_to_lend(uint8_t seat, const Packet& packet, FlowId id, uint64_t hash,
                                          uint8_t flags) {
    Channel& channel = context_.channels[seat];
    const bool fragment = packet.parsed.has(ParsedPacket::fragmented);
    std::optional<Cause> refusal;
    if (!channel.is_open()) {
        refusal = Cause::worker_down;
    } else if (fragment && !channel.is_relaxed() && channel.fragments >= channel.quota() / 4) {
        refusal = Cause::fragment_limit;
    } else if (!channel.has_room()) {
        refusal = Cause::overload;
    }
    if (refusal) {
        channel.count_missed();
        return refusal;
    }
    channel.fragments += fragment ? 1 : 0;
    lender_.lend(seat, packet, id, hash, flags, fragment ? Loan::fragment : 0);
    return std::nullopt;
}

}  // namespace idslb
