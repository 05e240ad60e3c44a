// Is this a new connection on old ports? Anyone can forge a SYN, so it only asks, and the proof is the
// answer from the other side of the wire.

#include "flow/state_machine.hpp"

namespace idslb {

// Inline, each end has its side of the wire, and a packet from the other side is forged.
bool FlowStateMachine::is_on_its_side(const PacketEvent& packet, const Flow& flow) const {
    if (policy_->mode == Mode::ids || !policy_->has_sides) return true;
    const Connection& connection = flow.connection;
    const unsigned end = packet.parsed.direction;
    if (connection.has_sent(end)) return packet.side == connection.side_of(end);
    if (connection.has_sent(end ^ 1)) return packet.side != connection.side_of(end ^ 1);
    return true;
}

// With a router on a stick, each packet crosses twice. Its second crossing can follow the first crossing of a
// FIN, or of the next connection's SYN, and Suricata would then take it for an error and drop it.
bool FlowStateMachine::is_late_second_crossing(const PacketEvent& packet, const Flow& flow) const {
    return flow.connection.is_closing() && packet.parsed.payload_length == 0 && !is_on_its_side(packet, flow);
}

// Of the server's first sequence number, which a client cannot choose. 0 if it cannot be read.
uint16_t FlowStateMachine::digest_of_start(const PacketEvent& packet) const {
    if (packet.is_fragment()) return 0;
    return static_cast<uint16_t>(table_.secret()(packet.tcp_word(4), packet.tcp_word(8)) % UINT16_MAX + 1);
}

bool FlowStateMachine::starts_new_connection(const PacketEvent& packet, FlowId id) {
    const Flow& flow = table_[id];
    const Connection& connection = flow.connection;
    const bool is_bypassed = flow.state == FlowState::bypassed;
    // A tap of one direction never shows the answer, so there a bypass gives way to the SYN.
    if (packet.is_syn()) return is_bypassed && !connection.is_answered();
    if (packet.segment() != Connection::Segment::syn_ack) return false;

    FlowExtra& extra = table_.extra(id);
    const unsigned client_bit = 1U << (packet.parsed.direction ^ 1U);
    const bool is_running = connection.is_established() && !connection.is_over();
    if (is_running && extra.server_start != 0 && extra.server_start == digest_of_start(packet)) {
        extra.reopening &= ~client_bit;  // both were late copies of this connection's own handshake
        return false;
    }
    if (!is_on_its_side(packet, flow)) return false;
    if ((extra.reopening & client_bit) != 0) return true;

    // A tap may lose the SYN, or show the answer first. In ips that cannot happen to an open connection.
    if (!is_bypassed || !connection.is_established()) return false;
    return !policy_->ips() || connection.state() == Connection::closed;
}

// `packet` is the new connection's SYN or SYN-ACK. It keeps the old one's worker.
FlowId FlowStateMachine::reopen(const PacketEvent& packet, FlowId old, const WorkerView& workers) {
    const Flow before = table_[old];
    const FlowExtra asked = table_.extra(old);
    const SlotView worker = workers.view(before.slot);
    const FlowId id = replace_entry(packet, old);
    if (id == no_flow) return no_flow;
    begin(packet, id, workers);
    if (packet.is_syn()) {
        transitions_.follow_connection(id, packet.parsed.direction, Connection::Segment::syn, packet.side);
        if (worker.takes_new_flows()) place(id, before.slot, workers);
        return id;
    }

    // The SYN came on the old entry.
    const unsigned client = packet.parsed.direction ^ 1U;
    const unsigned side =
        before.connection.has_sent(client) ? before.connection.side_of(client) : packet.side ^ 1U;
    transitions_.follow_connection(id, client, Connection::Segment::syn, side);
    place(id, before.slot, workers);

    // An exempt flow keeps no generation, so for it any worker in the slot has to do.
    const bool is_same_worker =
        worker.serves(before.generation() != 0 ? before.generation() : worker.generation);
    if (asked.reopening == 0 || !asked.worker_has_syn || !is_same_worker) {
        if (before.coverage.predates_ips()) transitions_.set_predates_ips(id, true);
        note_passed_uninspected(id, Cause::orphaned);
    }
    // An IDS may have missed the old connection's end, and its Suricata then takes no SYN for a new one.
    const bool was_picked_up =
        before.coverage.state() == Coverage::picked_up && before.connection.is_established();
    if (was_picked_up && !policy_->ips()) note_passed_uninspected(id, Cause::orphaned);
    return id;
}

// A SYN on an old entry is treated as a new connection's, but changes nothing yet.
Effects FlowStateMachine::ask_to_reopen(const PacketEvent& packet, FlowId id, uint16_t idle_seconds,
                                        const WorkerView& workers) {
    const Flow& flow = table_[id];
    FlowExtra& extra = table_.extra(id);
    const Rule* rule = extra.is_released() ? nullptr : evaluator_.rule_for(packet, Content::unread());
    const Action action = rule != nullptr ? rule->action : Action::inspect;
    if (action == Action::block) return finish_by_rule(packet, *rule);
    // A command blocked it in its handshake, so this is the same connection, which tries again.
    const bool is_blocked_by_command = flow.state == FlowState::blocked && extra.by_command == Action::block;
    if (is_blocked_by_command && !flow.connection.is_established()) return finish_exempt(packet, id);

    const unsigned end_bit = 1U << packet.parsed.direction;
    const bool is_its_own = is_on_its_side(packet, flow);
    const bool was_asked = (extra.reopening & end_bit) != 0;
    if (is_its_own && !was_asked) extra.worker_has_syn = false;
    if (is_its_own) extra.reopening |= end_bit;
    if (action == Action::bypass) {
        extra.worker_has_syn = true;  // no worker needs it
        return finish_by_rule(packet, *rule);
    }

    // A forged SYN must not move a running connection away from its worker.
    const bool is_running =
        flow.state == FlowState::inspected && flow.connection.state() != Connection::closed;
    if (!is_running) place_to_start_over(packet, id, workers);

    // A verdict that bypasses the old connection may still be on its way.
    const bool may_be_exempt =
        flow.state != FlowState::inspected || policy_->rules.bypass.from_suricata || flow.needs_l7;
    // A real sender waits a second before it tries again. A flood must not take other handshakes' room.
    const bool is_flood = idle_seconds == 0 && (was_asked || !is_its_own);
    return {.kind = Effects::dispatch,
            .flow = id,
            .slot = flow.slot,
            .options = {.flags = static_cast<uint8_t>(may_be_exempt ? IDSLB_OPENS : 0),
                        .share = is_flood ? Share::other_ip : Share::half_open_tcp}};
}

}  // namespace idslb
