// Where flows begin and end: first packets, second tunnels, handshakes, and new connections on old ports.

#include "flow/state_machine.hpp"

namespace idslb {

FlowRef FlowStateMachine::locate(const PacketEvent& packet, uint64_t hash) {
    const ParsedPacket& parsed = packet.parsed;
    FlowRef flow{parsed.has(ParsedPacket::not_ip) ? no_flow : table_.find(hash, parsed.key, parsed.ipv6),
                 hash};
    if (flow.id != no_flow && table_[flow.id].state == FlowState::alias) {
        if (const FlowRef target = follow_alias(packet, flow); target.id != no_flow) return target;
        flow.id = no_flow;
    }
    if (parsed.has(ParsedPacket::related)) return flow;
    if (flow.id != no_flow) {
        // This direction uses the flow's own tunnel after all, so whoever joined it was somebody else.
        if (parsed.key.depth() != 0) table_.extra(flow.id).joined &= ~(1U << parsed.direction);
        return flow;
    }
    if (const FlowRef other = parsed.key.depth() != 0 ? join_other_half(packet, hash) : FlowRef();
        other.id != no_flow)
        return other;
    return {start(packet, parsed.key), hash};
}

FlowId FlowStateMachine::start(const PacketEvent& packet, const FlowKey& key) {
    const ParsedPacket& parsed = packet.parsed;
    const FlowId id = table_.insert(table_.hash_of(key), key, parsed.ipv6);
    if (id == no_flow) return no_flow;
    Flow& flow = table_[id];
    const bool is_old = predates_us(parsed);
    flow.last_seen = clock_;
    if (!policy_->ips()) table_.extra(id).is_owed_pick_up = true;
    // Of a connection whose start is unknown, the end with the higher port is the client until its worker
    // learns better from the data.
    if (is_old ? key.port(1) > key.port(0) : parsed.initiator() == 1) flow.set(Flow::started_by_1);
    if ((parsed.tcp_flags & tcp::syn) != 0 && packet.needs_order) flow.set(Flow::ordering);
    if (!policy_->rules.is_empty()) flow.set(Flow::rules_stale);
    if (key.depth() != 0) {
        table_.await_other_half(id);
        table_.extra(id).untrusted = evaluator_.layers_of(packet).is_trusted() ? 0 : 1U << parsed.direction;
    }
    transitions_.place(id, host_.choose_slot(parsed, true));
    host_.note_new_flow();
    if (is_old && policy_->ips()) transitions_.orphan(id, Cause::predates);
    // An IDS lets a forged packet through anyway, so it need not hear from both ends.
    if (is_old && !policy_->ips()) transitions_.pick_up(id, flow.slot);
    return id;
}

// Suricata's key leaves tunnels out, so a connection with one for each direction is one flow to it.
FlowRef FlowStateMachine::join_other_half(const PacketEvent& packet, uint64_t hash) {
    const ParsedPacket& parsed = packet.parsed;
    const FlowId id = table_.find_other_half(parsed.key, parsed.ipv6);
    if (id == no_flow || table_[id].has(Flow::seen_0, parsed.direction) || table_.extra(id).joined != 0)
        return {};
    const bool is_trusted = evaluator_.layers_of(packet).is_trusted();
    // A bypass that is already under way was earned by the other tunnel alone.
    if (table_[id].state == FlowState::bypassed && !(is_trusted && table_.extra(id).untrusted == 0))
        return {};
    const FlowKey key = table_[id].key;
    const FlowId alias = table_.insert(hash, parsed.key, parsed.ipv6);
    if (alias == no_flow) return {};
    if (alias == id) {  // making room has evicted it
        transitions_.end(alias);
        return {};
    }
    transitions_.make_alias(alias, id);
    table_.extra(id).joined = 1U << parsed.direction;
    table_.extra(id).untrusted |= is_trusted ? 0 : 1U << parsed.direction;
    if (!policy_->rules.is_empty()) table_[id].set(Flow::rules_stale);
    return {id, table_.hash_of(key)};
}

// Ends the alias if it no longer leads anywhere.
FlowRef FlowStateMachine::follow_alias(const PacketEvent& packet, FlowRef alias) {
    const FlowRef target = table_.target_of(alias.id);
    if (target.id == no_flow || (table_.extra(target.id).joined >> packet.parsed.direction & 1) == 0) {
        transitions_.end(alias.id);
        return {};
    }
    if (table_[alias.id].has(Flow::rules_stale)) table_[target.id].set(Flow::rules_stale);
    table_[alias.id].clear(Flow::rules_stale);
    return target;
}

bool FlowStateMachine::predates_us(const ParsedPacket& packet) const {
    if (!packet.key.is_tcp() || !policy_->adopts(now_)) return false;
    if ((packet.tcp_flags & (tcp::syn | tcp::rst | tcp::ack)) != tcp::ack) return false;
    // Once a half-open flow has been evicted, an unknown connection may be one that we have forgotten.
    if (policy_->ips()) return table_.stats().half_open_evicted == 0;
    // A stray FIN has nothing to read, and keeps the event that Suricata has for it.
    return (packet.tcp_flags & tcp::fin) == 0 || packet.payload_length != 0;
}

// Starts a flow with this packet in the place of an old one. Only the tunnels carry over.
FlowId FlowStateMachine::replace(const PacketEvent& packet, FlowId old) {
    const FlowKey key = table_[old].key;
    const FlowExtra tunnels = table_.extra(old);
    host_.disown(table_[old].slot, old);
    transitions_.end(old);
    const FlowId id = start(packet, key);
    if (id == no_flow) return no_flow;
    table_.extra(id).joined = tunnels.joined;
    table_.extra(id).untrusted |= tunnels.untrusted;
    table_[id].clear(Flow::ordering);
    return id;
}

// `packet` is the new connection's SYN or SYN-ACK. It keeps the old one's worker.
FlowId FlowStateMachine::restart(const PacketEvent& packet, FlowId old) {
    const Flow before = table_[old];
    const FlowExtra asked = table_.extra(old);
    const SlotView worker = host_.view(before.slot);
    const FlowId id = replace(packet, old);
    if (id == no_flow) return no_flow;
    if (tcp::is_syn(packet.parsed.tcp_flags)) {
        if (worker.takes_new_flows()) transitions_.place(id, before.slot);
        return id;
    }

    Flow& flow = table_[id];
    const unsigned client = flow.initiator();
    table_.extra(id).saw_syn = true;
    flow.set(Flow::seen_0, client);
    const bool client_side = before.has(Flow::seen_0, client) ? before.has(Flow::side_0, client) : packet.side == 0;
    if (client_side) flow.set(Flow::side_0, client);
    transitions_.place(id, before.slot);

    // An exempt flow keeps no generation, so for it any worker in the slot has to do.
    const bool is_same_worker =
        worker.serves(before.generation() != 0 ? before.generation() : worker.generation);
    const bool has_syn = asked.reopening != 0 && asked.saw_syn && is_same_worker;
    if (!has_syn) note_passed_uninspected(id, Cause::orphaned);
    // An IDS may have missed the old connection's end, and its Suricata then takes no SYN for a new one.
    if (!policy_->ips() && before.has(Flow::picked_up) && before.has(Flow::established))
        note_passed_uninspected(id, Cause::orphaned);
    if (!has_syn && asked.is_owed_pick_up) table_.extra(id).is_owed_pick_up = true;
    return id;
}

// Inline, each end has its side of the wire, and a packet from the other side is forged.
bool FlowStateMachine::is_on_its_side(const PacketEvent& packet, const Flow& flow) const {
    if (policy_->mode == Mode::ids || policy_->replay) return true;
    const unsigned end = packet.parsed.direction;
    if (flow.has(Flow::seen_0, end)) return (packet.side != 0) == flow.has(Flow::side_0, end);
    return !flow.has(Flow::seen_0, end ^ 1) || (packet.side != 0) != flow.has(Flow::side_0, end ^ 1);
}

// With a router on a stick, each packet crosses twice. Its second crossing can follow the first crossing of a
// FIN, or of the next connection's SYN, and Suricata would then take it for an error and drop it.
bool FlowStateMachine::is_late_second_crossing(const PacketEvent& packet, const Flow& flow) const {
    return flow.is_closing() && flow.has(Flow::established) && packet.parsed.payload_length == 0 &&
           !is_on_its_side(packet, flow);
}

// Of the server's first sequence number, which a client cannot choose. Never 0.
uint16_t FlowStateMachine::digest_of_start(const PacketEvent& packet) const {
    if (packet.parsed.has(ParsedPacket::fragmented)) return 0;
    return static_cast<uint16_t>(table_.secret()(packet.tcp_word(4), packet.tcp_word(8)) % UINT16_MAX + 1);
}

// Anyone can forge a SYN, so the proof is the other end's answer. Where that cannot be awaited, a
// bypass gives way: a tap may show one direction only, or the answer first, or lose the SYN.
bool FlowStateMachine::starts_new_connection(const PacketEvent& packet, FlowId id) {
    const Flow& flow = table_[id];
    const uint8_t flags = packet.parsed.tcp_flags;
    const bool bypassed = flow.state == FlowState::bypassed;
    if (tcp::is_syn(flags)) return bypassed && !flow.seen_both_ways();
    if (!tcp::is_syn_ack(flags)) return false;

    FlowExtra& extra = table_.extra(id);
    const unsigned client_bit = 1U << (packet.parsed.direction ^ 1U);
    const bool is_duplicate = flow.has(Flow::established) && !flow.is_closed() && extra.server_start != 0 &&
                              extra.server_start == digest_of_start(packet);
    if (is_duplicate) {
        extra.reopening &= ~client_bit;
        return false;
    }
    if ((extra.reopening & client_bit) != 0) return is_on_its_side(packet, flow);
    return bypassed && flow.has(Flow::established) && is_on_its_side(packet, flow) &&
           (!policy_->ips() || flow.has_both_fins());
}

// A SYN-ACK alone establishes nothing, or a SYN flood against a live server would fill the table.
void FlowStateMachine::follow_connection(const PacketEvent& packet, FlowId id) {
    Flow& flow = table_[id];
    const uint8_t flags = packet.parsed.tcp_flags;
    const unsigned end = packet.parsed.direction;
    if ((flags & tcp::rst) != 0) return flow.set(Flow::reset);
    if (!flow.has(Flow::seen_0, end)) {
        flow.set(Flow::seen_0, end);
        if (packet.side != 0) flow.set(Flow::side_0, end);
    }
    if ((flags & tcp::fin) != 0) flow.set(Flow::fin_0, end);
    if (flow.has(Flow::established)) return;

    FlowExtra& extra = table_.extra(id);
    if (tcp::is_syn(flags)) extra.saw_syn = true;
    if (tcp::is_syn_ack(flags)) extra.server_start = digest_of_start(packet);
    if (!flow.seen_both_ways() || (flags & tcp::syn) != 0) return;
    // Both ends send, so a step of the handshake that did not come was lost on its way to the port.
    const bool lost_a_step = flow.key.is_tcp() && (!extra.saw_syn || extra.server_start == 0);
    if (lost_a_step && !policy_->ips() && policy_->adopts(now_) && (flags & tcp::fin) == 0)
        flow.set(Flow::picked_up);
    if (!extra.saw_syn || end == flow.initiator()) table_.mark_established(id);
}

// A SYN on an old entry is treated as a new connection's, but changes nothing yet.
Effects FlowStateMachine::ask_to_reopen(const PacketEvent& packet, FlowId id, uint16_t idle_seconds) {
    Flow& flow = table_[id];
    FlowExtra& extra = table_.extra(id);
    const unsigned end_bit = 1U << packet.parsed.direction;
    const Rule* rule = extra.is_released() ? nullptr : evaluator_.rule_for(packet, Content::unread());
    const Action action = rule != nullptr ? rule->action : Action::inspect;
    if (action == Action::block) return finish_by_rule(packet, *rule);
    const bool is_its_own = is_on_its_side(packet, flow);
    const bool was_asked = (extra.reopening & end_bit) != 0;
    if (is_its_own && !was_asked) extra.saw_syn = false;
    if (is_its_own) extra.reopening |= end_bit;
    if (action == Action::bypass) {
        extra.saw_syn = true;  // no worker needs it
        return finish_by_rule(packet, *rule);
    }

    const bool is_freed = flow.cause == Cause::freed;
    const bool still_inspected = flow.state == FlowState::inspected && !flow.has_both_fins() && !is_freed;
    if (!still_inspected) transitions_.place(id, slot_to_start_on(packet, flow));
    // A verdict that bypasses the old connection may still be on its way.
    const bool may_be_exempt =
        flow.state != FlowState::inspected || policy_->rules.bypass.from_suricata || flow.has(Flow::needs_l7);
    // A real sender waits a second before it tries again. A flood must not take other handshakes' room.
    const bool is_flood = idle_seconds == 0 && (was_asked || !is_its_own);
    const auto refusal =
        host_
            .dispatch(flow.slot, {.flags = static_cast<uint8_t>(may_be_exempt ? IDSLB_OPENS : 0),
                                  .share = is_flood ? Share::other_ip : Share::half_open_tcp})
            .refusal;
    if (refusal) return {Effects::finish, uninspected(*refusal, id)};
    if (is_its_own) extra.saw_syn = true;
    return {};
}

}  // namespace idslb
