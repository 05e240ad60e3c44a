// Given a packet and its flow: who sees it.

#include <utility>

#include "flow/state_machine.hpp"

namespace idslb {
namespace {

bool has_had_no_packet(const Flow& flow) {
    return flow.connection.state() == Connection::unseen && flow.state == FlowState::inspected &&
           flow.coverage.state() == Coverage::whole && flow.packets() == 0;
}

// Whether a SYN is for another connection than the one that its entry stands for.
bool is_past_its_syn(const Flow& flow) {
    return flow.connection.is_established() || flow.state != FlowState::inspected ||
           flow.coverage.state() != Coverage::whole;
}

Effects offer_without_flow(uint8_t slot, unsigned flags, Share share) {
    return {.kind = Effects::dispatch,
            .slot = slot,
            .options = {.flags = static_cast<uint8_t>(flags), .share = share}};
}

}  // namespace

Effects FlowStateMachine::on_packet(const PacketEvent& packet, FlowRef ref, const WorkerView& workers) {
    // First: does the entry still stand for the flow that this packet belongs to?
    bool starts_over = false;
    if (has_lapsed(packet, ref.id)) {
        ref.id = replace_entry(packet, ref.id);
    } else if ((packet.parsed.tcp_flags & tcp::syn) != 0) {
        // The connection that a SYN opens would pass by the old one's NIC rules.
        if (table_[ref.id].offloaded) return hold_until_withdrawn(ref.id);
        starts_over = starts_new_connection(packet, ref.id);
        if (starts_over) ref.id = reopen(packet, ref.id, workers);
    }
    if (ref.id == no_flow) return without_flow(packet, no_flow, workers);
    if (has_had_no_packet(table_[ref.id])) begin(packet, ref.id, workers);
    const auto idle_seconds = static_cast<uint16_t>(clock_ - std::exchange(table_[ref.id].last_seen, clock_));

    // Second: has its exemption ended? It then needs a worker for this very packet.
    if (table_[ref.id].rules_stale) take_pending_commands(packet, ref.id, idle_seconds);
    const bool was_exempt = table_[ref.id].is_exempt();
    if (was_exempt && !packet.is_syn()) review_rules(packet, ref.id);
    const bool is_freed = !table_[ref.id].is_exempt() && table_[ref.id].coverage.state() == Coverage::skipped;
    if (is_freed && table_.extra(ref.id).claim != 0) {
        // An entry cannot end while the NIC knows its id.
        if (table_[ref.id].offloaded) return hold_until_withdrawn(ref.id);
        ref.id = transitions_.end_claim(ref.id);
        if (ref.id == no_flow) return without_flow(packet, no_flow, workers);
    }

    // Third: who is its worker? One end alone, or a forged answer, earns no pick-up in ips.
    const Flow& flow = table_[ref.id];
    using Finding = SequenceWatch::Finding;
    const Finding finding = shares_link_ ? watch_sequences(packet, ref.id) : Finding::in_order;
    if (finding == Finding::acks_unseen || finding == Finding::early) {
        return {.kind = Effects::finish,
                .disposition = Disposition::uninspected(false, Cause::predates),
                .probes = true};
    }
    if (flow.is_provisional() && !packet.is_syn() && shares_link_) {
        if (const auto effects = await_other_side(packet, ref.id, workers)) return *effects;
    } else if (flow.is_provisional() && !packet.is_syn()) {
        const bool may_prove_it = is_on_its_side(packet, flow) && now_ <= policy_->adopt_until;
        if (!may_prove_it) return without_flow(packet, no_flow, workers);
    }
    if (find_worker(packet, ref.id, workers)) starts_over = true;
    if (packet.is_syn() && is_past_its_syn(flow)) return ask_to_reopen(packet, ref.id, idle_seconds, workers);

    // Last: the packet is part of the flow.
    if (!was_exempt) review_rules(packet, ref.id);
    follow_connection(packet, ref.id);
    table_[ref.id].counters.last_time_ns = packet.time;
    Effects effects = packet.is_fragment() ? route_fragment(packet, ref, starts_over, workers)
                                           : route(packet, ref, starts_over, workers);
    effects.probes = finding == Finding::skips;
    return effects;
}

Effects FlowStateMachine::hold_until_withdrawn(FlowId id) {
    transitions_.withdraw(id);
    return {.kind = Effects::hold, .flow = id};
}

// Those that were issued since the flow's last packet.
void FlowStateMachine::take_pending_commands(const PacketEvent& packet, FlowId id, uint16_t idle_seconds) {
    const Flow& flow = table_[id];
    const FlowExtra& extra = table_.extra(id);
    // Any other flow was told when the command was given.
    if (policy_->commands.empty() || flow.key.depth() == 0) return;
    // A command with no time limit reaches no later flow.
    if (flow.packets() == 0 && extra.claim == 0) return;

    const PacketLayers layers = evaluator_.layers_of(packet);
    // A fragment may show other ports than its receiver will see, and one trusted tunnel speaks for no other.
    const bool may_pass = !packet.is_fragment() && (extra.joined == 0 || extra.untrusted == 0);
    const Nanoseconds last_packet = now_ - std::min(now_, (idle_seconds + Nanoseconds{1}) * second);
    for (const PendingCommand& command : policy_->commands) {
        if (command.issued < last_packet) continue;
        if (command.rule.action != Action::block && !may_pass) continue;
        if (command.rule.matches_headers(layers)) on_command(id, command.rule.action, no_rule);
    }
}

void FlowStateMachine::review_rules(const PacketEvent& packet, FlowId id) {
    Flow& flow = table_[id];
    const FlowExtra& extra = table_.extra(id);
    // What came before a SYN, such as a stray RST, must not use up the flow's one reading.
    const bool is_opening = (packet.parsed.tcp_flags & tcp::syn) != 0 && !flow.connection.is_established();
    const bool is_unread = flow.state == FlowState::inspected && extra.phase == FlowExtra::Phase::none;
    if (is_opening && is_unread && !policy_->rules.is_empty()) flow.rules_stale = true;
    if (!flow.rules_stale) return;

    // Each fragment is matched by itself, so it is looked at here only to end what no longer holds.
    const bool has_matched = extra.by_order != Action::inspect || extra.by_rule != Action::inspect;
    if (!packet.is_fragment() || has_matched) evaluator_.review(packet, id);
}

void FlowStateMachine::follow_connection(const PacketEvent& packet, FlowId id) {
    using Segment = Connection::Segment;
    const Flow& flow = table_[id];
    // A blocked connection's packets reach nobody, so they open and close nothing. For UDP, Suricata alone
    // would go on noting who sends, which decides its timeout.
    if (flow.state == FlowState::blocked && flow.key.is_tcp()) return;

    const Connection before = flow.connection;
    const Segment segment = packet.segment();
    transitions_.follow_connection(id, packet.parsed.direction, segment, packet.side);
    if (segment == Segment::syn_ack && !before.is_established())
        table_.extra(id).server_start = digest_of_start(packet);

    // Both ends send now, so a step of the handshake that did not come was lost on its way to the port.
    if (before.is_answered() || !flow.connection.is_answered()) return;
    const bool answers_syn = before.state() == Connection::syn_sent && segment != Segment::data;
    if (answers_syn || segment == Segment::fin) return;
    if (!policy_->ips() && policy_->adopts(now_)) note_passed_uninspected(id, Cause::predates);
}

Effects FlowStateMachine::route(const PacketEvent& packet, FlowRef ref, bool starts_over,
                                const WorkerView& workers) {
    Flow& flow = table_[ref.id];
    flow.count(packet.parsed.direction, packet.length());
    if (flow.state == FlowState::orphaned) return finish_orphan(packet, ref.id, workers);
    if (flow.state == FlowState::inspected) {
        const auto request = flow.needs_l7 ? evaluator_.follow(packet, ref.id) : RuleEvaluator::Request();
        return inspect(packet, ref, starts_over, request);
    }
    const bool ends_it = (packet.parsed.tcp_flags & (tcp::fin | tcp::rst)) != 0 && flow.connection.is_over();
    if (ends_it && flow.offloaded) transitions_.effects.push_back({FlowEffect::note_closing, ref.id});
    return finish_exempt(packet, ref.id);
}

// Fragments can overlap, and so show us other ports than the receiver. They are never bypassed.
Effects FlowStateMachine::route_fragment(const PacketEvent& packet, FlowRef ref, bool starts_over,
                                         const WorkerView& workers) {
    const ParsedPacket& parsed = packet.parsed;
    Flow& flow = table_[ref.id];
    const FlowExtra& extra = table_.extra(ref.id);
    if (extra.claim == 0) flow.count(parsed.direction, packet.length());
    if (flow.state == FlowState::blocked) return route_blocked_fragment(packet, ref.id, workers);

    const Rule* rule =
        extra.is_released() ? nullptr : evaluator_.rule_for(packet, {.matched_before = extra.rule});
    if (rule != nullptr && rule->action == Action::block) return finish_by_rule(packet, *rule);
    if (flow.state == FlowState::orphaned) return finish_orphan(packet, ref.id, workers);
    if (flow.state == FlowState::inspected) return inspect(packet, ref, starts_over, {});

    // Suricata has not seen the rest of this bypassed connection, which is no reason to drop the segment.
    const uint8_t slot = workers.view(flow.slot).open ? flow.slot : workers.choose_slot(parsed, false);
    return offer_without_flow(slot, flow.key.is_tcp() ? flow.pick_up_flags() : 0, Share::fragments);
}

Effects FlowStateMachine::route_blocked_fragment(const PacketEvent& packet, FlowId id,
                                                 const WorkerView& workers) {
    Flow& flow = table_[id];
    if (table_.extra(id).claim == 0) return finish_exempt(packet, id);
    // Suricata alone runs its signatures and tags on each fragment, before it can know the datagram's flow.
    if (flow.cause == Cause::suricata && workers.view(flow.slot).open) {
        Effects offer = offer_without_flow(flow.slot, 0, Share::fragments);
        offer.options.drop_after_log = true;
        return offer;
    }

    // For the worker's flow record, which counts a datagram once it is whole.
    constexpr uint32_t ipv6_fragment_header = 8;
    const uint32_t later = packet.parsed.details.later_fragment_bytes;
    const uint32_t first = packet.length() - (flow.key.is_ipv6() ? ipv6_fragment_header : 0);
    flow.count(packet.parsed.direction, later != 0 ? later : first, later != 0 ? 0 : 1);
    return finish_exempt(packet, id);
}

Effects FlowStateMachine::inspect(const PacketEvent& packet, FlowRef ref, bool starts_over,
                                  RuleEvaluator::Request request) {
    const Flow& flow = table_[ref.id];
    unsigned flags = flow.usual_flags();
    // A worker may still hold an older flow with this key. One that picks it up can tell that by itself.
    const bool is_first =
        flow.packets() == 1 && packet.segment() != Connection::Segment::syn_ack && flags == 0;
    if (starts_over || is_first || packet.is_syn()) flags |= IDSLB_OPENS;
    if (flow.coverage.state() == Coverage::skipped) flags |= flow.pick_up_flags();
    // Only a signature drops a packet that is picked up.
    if (is_late_second_crossing(packet, flow)) flags |= flow.pick_up_flags();
    if (request.shunt_for != Cause::none) flags |= IDSLB_SHUNT;
    return {.kind = Effects::dispatch,
            .flow = ref.id,
            .slot = flow.slot,
            .options = {.flow = ref,
                        .flow_bytes = flow.bytes(),
                        .flags = static_cast<uint8_t>(flags),
                        .share = flow.share(),
                        .drop_after_log = request.then_block,
                        .shunted_for = request.shunt_for}};
}

Effects FlowStateMachine::finish_exempt(const PacketEvent& packet, FlowId id) {
    const Flow& flow = table_[id];
    if (flow.rule() != no_rule) evaluator_.counts[flow.rule()].add(1, packet.length());
    return {Effects::finish_exempt, flow.exempt_disposition(), flow.rule(), id};
}

Effects FlowStateMachine::finish_by_rule(const PacketEvent& packet, const Rule& rule) {
    evaluator_.counts[rule.id].add(1, packet.length());
    const Outcome outcome = rule.action == Action::block ? Outcome::blocked : Outcome::bypassed;
    return {Effects::finish, Disposition(outcome, rule.cause), rule.id};
}

Effects FlowStateMachine::without_flow(const PacketEvent& packet, FlowId parent, const WorkerView& workers) {
    const ParsedPacket& parsed = packet.parsed;
    // With no entry to read a name into, the rules that need one are given up on.
    const Rule* rule =
        evaluator_.rule_for(packet, {.name_pending = true, .payload_pending = true, .gave_up = true});
    const Action action = rule != nullptr ? rule->action : Action::inspect;
    if (action == Action::block) return finish_by_rule(packet, *rule);
    // The headers that a fragment or a related packet shows need not be those that its receiver goes by.
    const bool shows_its_own_headers = parsed.has(ParsedPacket::not_ip) || !parsed.has(ParsedPacket::related);
    if (action == Action::bypass && shows_its_own_headers && !packet.is_fragment())
        return finish_by_rule(packet, *rule);

    std::optional<uint8_t> parents_slot;
    if (parent != no_flow) {
        const Flow& flow = table_[parent];
        // A defect must be no way past a block.
        if (flow.state == FlowState::blocked && parsed.is_malformed())
            return {Effects::finish, flow.exempt_disposition()};
        const SlotView worker = workers.view(flow.slot);
        if (worker.open && (flow.is_exempt() || worker.serves(flow.generation()))) parents_slot = flow.slot;
    }
    const uint8_t slot = parents_slot ? *parents_slot : workers.choose_slot(parsed, false);
    if (packet.is_syn()) return offer_without_flow(slot, IDSLB_OPENS, Share::half_open_tcp);
    return offer_without_flow(slot, 0, parsed.has(ParsedPacket::not_ip) ? Share::not_ip : Share::other_ip);
}

}  // namespace idslb
