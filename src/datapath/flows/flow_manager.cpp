#include "datapath/flows/flow_manager.hpp"

#include <algorithm>

namespace idslb {

FlowId FlowManager::start(const Packet& packet, uint64_t hash) {
    const ParsedPacket& parsed = packet.parsed;
    const FlowId id = context_.flows.insert(hash, parsed.key, parsed.ipv6);
    if (id == no_flow) return no_flow;
    Flow& flow = context_.flows[id];
    flow.last_seen = context_.flow_clock;
    if (parsed.initiator() == 1) flow.set(Flow::started_by_1);
    if ((parsed.tcp_flags & tcp::syn) != 0 && context_.queue_map.ports[packet.port].needs_order)
        flow.set(Flow::ordering);
    if (!context_.settings->rules.is_empty()) flow.set(Flow::rules_stale);
    place(id, parsed);
    offload_.note_new_flow(packet);
    if (predates_us(parsed)) context_.flows.set_state(id, FlowState::orphaned, Cause::predates);
    return id;
}

// Once an opening has been evicted, an unknown connection may be one that we have forgotten.
bool FlowManager::predates_us(const ParsedPacket& packet) const {
    return context_.now < context_.settings->adopt_until && packet.key.is_tcp() &&
           (packet.tcp_flags & (tcp::syn | tcp::rst | tcp::ack)) == tcp::ack &&
           context_.settings->failure.pass_existing && context_.flows.stats().openings_evicted == 0;
}

FlowId FlowManager::restart(FlowId old, const Packet& packet, uint64_t hash) {
    const uint8_t slot = context_.flows[old].slot;
    dispatcher_.disown(slot, old);
    end(old);
    const FlowId id = start(packet, hash);
    if (id == no_flow) return no_flow;
    Flow& flow = context_.flows[id];
    flow.clear(Flow::ordering);
    if (!dispatcher_.takes_new_flows(slot) && tcp::is_syn(packet.parsed.tcp_flags)) return id;
    flow.slot = slot;  // its worker knows the old connection, and has seen the SYN
    flow.generation = context_.channels[slot].generation();
    if (tcp::is_syn(packet.parsed.tcp_flags)) return id;
    flow.set(Flow::saw_syn);
    flow.set(Flow::seen_0, flow.initiator());
    if (context_.queue_map.ports[packet.port].side == 0) flow.set(Flow::side_0, flow.initiator());
    return id;
}

void FlowManager::place(FlowId id, const ParsedPacket& packet) {
    Flow& flow = context_.flows[id];
    flow.slot = dispatcher_.choose_slot_with_room(packet);
    if (!flow.is_exempt()) flow.generation = context_.channels[flow.slot].generation();
}

// A worker that reports a flow's counts gets to read them a last time.
void FlowManager::end(FlowId id) {
    const uint8_t slot = context_.flows[id].slot;
    context_.flows.retire(id);
    if (context_.flows.extra(id).claim != 0 && context_.channels[slot].below_watermark()) {
        dispatcher_.enqueue(slot, {nullptr, 0, 0, 0, id, IDSLB_FLOW_ENDED, 0, 0, 0},
                            {nullptr, id, 0, 0, InFlight::notice});
    } else {
        context_.flows.release(id);
    }
}

void FlowManager::age(Nanoseconds elapsed) {
    constexpr Nanoseconds round = 2 * second;
    constexpr uint64_t max_at_once = 1024;  // a few microseconds; a huge table takes longer to go round
    FlowTable& flows = context_.flows;
    const bool crowded = flows.crowded();
    for (uint64_t left = std::min(flows.end() * std::min(elapsed, round) / round + 1, max_at_once);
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
