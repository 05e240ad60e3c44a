// Given a packet and its flow: who sees it.

#include <utility>

#include "flow/state_machine.hpp"

namespace idslb {
namespace {

// Adopted on the word of one end.
bool is_provisional(const Flow& flow) {
    return flow.cause == Cause::predates && !flow.has(Flow::established);
}

}  // namespace

Effects FlowStateMachine::on_packet(const PacketEvent& packet, FlowRef ref) {
    const ParsedPacket& parsed = packet.parsed;
    const bool is_syn = tcp::is_syn(parsed.tcp_flags);
    uint8_t flags = 0;
    if (has_lapsed(packet, ref.id)) {
        ref.id = replace(packet, ref.id);
    } else if ((parsed.tcp_flags & tcp::syn) != 0) {
        // The connection that a SYN opens would pass by the old one's NIC rules.
        if (table_[ref.id].has(Flow::offloaded)) return hold_until_withdrawn(ref.id);
        if (starts_new_connection(packet, ref.id)) {
            ref.id = restart(packet, ref.id);
            flags = IDSLB_OPENS;
        }
    }
    if (ref.id == no_flow) return without_flow(packet, no_flow);

    const auto idle_seconds = static_cast<uint16_t>(clock_ - std::exchange(table_[ref.id].last_seen, clock_));
    if (table_[ref.id].has(Flow::rules_stale)) take_pending_commands(packet, ref.id, idle_seconds);
    // New rules may end an exemption, and the flow then needs a worker.
    const bool was_exempt = table_[ref.id].is_exempt();
    if (was_exempt && !is_syn) review(packet, ref.id);
    if (table_[ref.id].cause == Cause::freed && table_.extra(ref.id).claim != 0) {
        if (table_[ref.id].has(Flow::offloaded)) return hold_until_withdrawn(ref.id);
        ref.id = transitions_.end_claim(ref.id);
        if (ref.id == no_flow) return without_flow(packet, no_flow);
    }

    const FlowId id = ref.id;
    Flow& flow = table_[id];
    if (is_provisional(flow) && !is_syn && (!is_on_its_side(packet, flow) || now_ > policy_->adopt_until))
        return without_flow(packet, no_flow);
    if (find_worker(packet, id)) flags = IDSLB_OPENS;
    if (is_syn &&
        (flow.has(Flow::established) || flow.state != FlowState::inspected || flow.has(Flow::picked_up)))
        return ask_to_reopen(packet, id, idle_seconds);

    if (!was_exempt) review(packet, id);
    // Suricata alone would go on noting who sends on a dropped UDP flow, which decides its timeout.
    if (flow.state != FlowState::blocked || !flow.key.is_tcp()) follow_connection(packet, id);
    flow.counters.last_time_ns = packet.time;
    if (parsed.has(ParsedPacket::fragmented)) return on_fragment(packet, ref, flags);

    flow.count(parsed.direction, packet.length());
    if (flow.state == FlowState::inspected)
        return inspect(packet, ref, flags,
                       flow.has(Flow::needs_l7) ? evaluator_.follow(packet, id) : RuleEvaluator::Request());
    if (!flow.is_exempt()) return finish_orphan(packet, id);
    if ((parsed.tcp_flags & (tcp::fin | tcp::rst)) != 0 && flow.is_closed() && flow.has(Flow::offloaded))
        host_.note_closing(id);
    return finish_exempt(packet, id);
}

Effects FlowStateMachine::hold_until_withdrawn(FlowId id) {
    transitions_.withdraw(id);
    return {.kind = Effects::hold, .flow = id};
}

// Those that were issued since the flow's last packet.
void FlowStateMachine::take_pending_commands(const PacketEvent& packet, FlowId id, uint16_t idle_seconds) {
    const Flow& flow = table_[id];
    const FlowExtra& extra = table_.extra(id);
    if (policy_->commands.empty() || flow.key.depth() == 0 || (flow.packets() == 0 && extra.claim == 0))
        return;
    const PacketLayers layers = evaluator_.layers_of(packet);
    const bool may_pass =
        !packet.parsed.has(ParsedPacket::fragmented) && (extra.joined == 0 || extra.untrusted == 0);
    for (const PendingCommand& command : policy_->commands) {
        const bool is_news =
            command.issued >= now_ - std::min(now_, (idle_seconds + Nanoseconds{1}) * second);
        if (is_news && (may_pass || command.rule.action == Action::block) &&
            command.rule.matches_headers(layers))
            on_command(id, command.rule.action, no_rule);
    }
}

void FlowStateMachine::review(const PacketEvent& packet, FlowId id) {
    Flow& flow = table_[id];
    const FlowExtra& extra = table_.extra(id);
    // What came before a SYN, such as a stray RST, must not use up the flow's one reading.
    if ((packet.parsed.tcp_flags & tcp::syn) != 0 && !flow.has(Flow::established) &&
        flow.state == FlowState::inspected && extra.phase == FlowExtra::Phase::none &&
        !policy_->rules.is_empty())
        flow.set(Flow::rules_stale);
    if (!flow.has(Flow::rules_stale)) return;
    // Each fragment is matched by itself, so it is looked at here only to end what no longer holds.
    if (!packet.parsed.has(ParsedPacket::fragmented) || extra.by_order != Action::inspect ||
        extra.by_rule != Action::inspect)
        evaluator_.review(packet, id);
}

// The worker that knows the old flow is the one to end it.
uint8_t FlowStateMachine::slot_to_start_on(const PacketEvent& packet, const Flow& flow) const {
    return host_.view(flow.slot).takes_new_flows() ? flow.slot : host_.choose_slot(packet.parsed, true);
}

// Sees that a flow to be inspected has a worker, where that can be. Returns whether one has just
// picked it up. Only a TCP connection in ips cannot simply move.
bool FlowStateMachine::find_worker(const PacketEvent& packet, FlowId id) {
    const Flow& flow = table_[id];
    if (flow.is_exempt() ||
        (flow.state == FlowState::inspected && host_.view(flow.slot).serves(flow.generation())))
        return false;
    if (flow.cause == Cause::freed) {
        transitions_.place(id, slot_to_start_on(packet, flow));
        return true;
    }
    const FlowExtra& extra = table_.extra(id);
    const bool picks_up = policy_->existing_for(extra.is_owed_pick_up) == ExistingConnections::inspect;
    if (flow.state == FlowState::inspected) {
        const bool had_session =
            flow.key.is_tcp() && (flow.has(Flow::established) ||
                                  (flow.generation() != 0 && (extra.saw_syn || flow.has(Flow::picked_up))));
        const uint8_t slot = host_.choose_slot(packet.parsed, true);
        if (had_session && policy_->ips()) {
            transitions_.orphan(id, Cause::orphaned);
        } else {
            table_.extra(id).is_owed_pick_up = !policy_->ips();
            transitions_.place(id, slot);
            if (had_session && picks_up) transitions_.pick_up(id, slot);
            return false;
        }
    }

    // What a signature once dropped, the sender will send again, and a worker in mid-stream might miss it.
    const bool was_shed = flow.cause == Cause::shed || flow.cause == Cause::overload;
    if (!picks_up && !was_shed) return false;
    if (extra.had_drop && !extra.is_released()) return false;
    if (tcp::is_syn(packet.parsed.tcp_flags)) return false;
    const uint8_t slot = slot_to_start_on(packet, flow);
    if (const SlotView worker = host_.view(slot); !worker.open || (was_shed && worker.overloaded))
        return false;
    table_.extra(id).is_owed_pick_up = !policy_->ips();
    transitions_.pick_up(id, slot);
    return true;
}

// Fragments can overlap, and so show us other ports than the receiver. They are never bypassed.
Effects FlowStateMachine::on_fragment(const PacketEvent& packet, FlowRef ref, uint8_t flags) {
    const ParsedPacket& parsed = packet.parsed;
    Flow& flow = table_[ref.id];
    const FlowExtra& extra = table_.extra(ref.id);
    if (extra.claim == 0) {
        flow.count(parsed.direction, packet.length());
    } else if (flow.state == FlowState::blocked) {
        // For the worker's flow record, which counts a datagram once it is whole.
        constexpr uint32_t ipv6_fragment_header = 8;
        const uint32_t later = parsed.details.later_fragment_bytes;
        const uint32_t first = packet.length() - (flow.key.is_ipv6() ? ipv6_fragment_header : 0);
        flow.count(parsed.direction, later != 0 ? later : first, later != 0 ? 0 : 1);
    }
    if (flow.state == FlowState::blocked) return finish_exempt(packet, ref.id);
    const Rule* rule =
        extra.is_released() ? nullptr : evaluator_.rule_for(packet, {.matched_before = extra.rule});
    if (rule != nullptr && rule->action == Action::block) return finish_by_rule(packet, *rule);
    if (flow.state == FlowState::orphaned) return finish_orphan(packet, ref.id);
    if (flow.state == FlowState::inspected) return inspect(packet, ref, flags, {});
    // Suricata has not seen the rest of this connection, which is no reason to drop the segment.
    const int pick_up = flow.key.is_tcp() ? IDSLB_PICK_UP | (flow.marks & Flow::started_by_1) : 0;
    return dispatch_or_finish(host_.view(flow.slot).open ? flow.slot : host_.choose_slot(parsed, false),
                              {.flags = static_cast<uint8_t>(pick_up)});
}

Effects FlowStateMachine::inspect(const PacketEvent& packet, FlowRef ref, uint8_t flags,
                                  RuleEvaluator::Request request) {
    Flow& flow = table_[ref.id];
    const bool syn = tcp::is_syn(packet.parsed.tcp_flags);
    if (syn || (flow.packets() == 1 && !tcp::is_syn_ack(packet.parsed.tcp_flags))) flags = IDSLB_OPENS;
    // Only a signature drops a packet that is picked up.
    if (is_late_second_crossing(packet, flow)) flags |= IDSLB_PICK_UP;
    const bool shunts = request.shunt_for != Cause::none;
    const auto [refusal, sequence] = host_.dispatch(
        flow.slot, {.flow = ref,
                    .flow_bytes = flow.bytes(),
                    .flags = static_cast<uint8_t>(flags | flow.pick_up_flags() | (shunts ? IDSLB_SHUNT : 0)),
                    .share = flow.share(),
                    .drop_after_log = request.then_block,
                    .shunted_for = request.shunt_for});

    if (flow.cause == Cause::freed && !refusal) {
        table_.extra(ref.id).is_owed_pick_up = !policy_->ips();
        transitions_.pick_up(ref.id, flow.slot);
    }

    // In ips a bypass waits for the verdict, which may be to block.
    if (request.then_block || (shunts && !policy_->ips() && !refusal)) {
        FlowExtra& extra = table_.extra(ref.id);
        if (request.shunt_for == Cause::rule) {
            extra.by_rule = request.then_block ? Action::block : Action::bypass;
        } else {
            extra.by_worker = WorkerAction::shunt;
        }
        transitions_.resolve(ref.id, *policy_);
        if (!refusal) transitions_.claim(ref.id, sequence);
    }
    if (!refusal) return {};
    const Disposition disposition = uninspected(*refusal, ref.id);
    if (policy_->passes(disposition)) {
        note_passed_uninspected(ref.id, *refusal);
    } else if (flow.state == FlowState::inspected && (flags & IDSLB_OPENS) != 0) {
        // Its next try starts over: a SYN is placed anew, and a pick-up is made again.
        if ((syn && !flow.seen_both_ways()) || flow.has(Flow::picked_up)) flow.generation_or_rule = 0;
    }
    return {Effects::finish, disposition};
}

Effects FlowStateMachine::finish_exempt(const PacketEvent& packet, FlowId id) {
    const Flow& flow = table_[id];
    if (flow.rule() != no_rule) evaluator_.counts[flow.rule()].add(1, packet.length());
    return {Effects::finish_exempt, flow.exempt_disposition(), flow.rule(), id};
}

// While no worker could take it, a connection that waits for one follows worker_down.
Effects FlowStateMachine::finish_orphan(const PacketEvent& packet, FlowId id) {
    const Flow& flow = table_[id];
    const ExistingConnections existing = policy_->existing_for(table_.extra(id).is_owed_pick_up);
    host_.count_missed(flow.slot);
    const bool has_worker = host_.view(host_.choose_slot(packet.parsed, false)).open;
    Cause cause = flow.cause;
    if (cause == Cause::worker_down && !host_.view(flow.slot).frozen && has_worker) cause = Cause::orphaned;
    const bool is_old = cause == Cause::orphaned || cause == Cause::predates;
    if (is_old && existing == ExistingConnections::inspect) {
        // Only a connection that had a drop gets here while there is a worker.
        const FlowExtra& extra = table_.extra(id);
        const bool passes = policy_->failure.pass_when_down && (!extra.had_drop || extra.is_released());
        return {Effects::finish, Disposition::uninspected(passes, has_worker ? cause : Cause::worker_down)};
    }
    const bool resets =
        is_old && existing == ExistingConnections::reset && (packet.parsed.tcp_flags & tcp::rst) == 0;
    return {resets ? Effects::reset : Effects::finish, uninspected(cause, id)};
}

Effects FlowStateMachine::finish_by_rule(const PacketEvent& packet, const Rule& rule) {
    evaluator_.counts[rule.id].add(1, packet.length());
    return {Effects::finish,
            Disposition(rule.action == Action::block ? Outcome::blocked : Outcome::bypassed, rule.cause),
            rule.id};
}

Effects FlowStateMachine::without_flow(const PacketEvent& packet, FlowId parent) {
    const ParsedPacket& parsed = packet.parsed;
    // With no entry to read a name into, the rules that need one are given up on.
    const Rule* rule =
        evaluator_.rule_for(packet, {.name_pending = true, .payload_pending = true, .gave_up = true});
    const bool whole = !parsed.has(ParsedPacket::fragmented) &&
                       (!parsed.has(ParsedPacket::related) || parsed.has(ParsedPacket::not_ip));
    if (rule != nullptr && (rule->action == Action::block || (rule->action == Action::bypass && whole)))
        return finish_by_rule(packet, *rule);

    const Flow* flow = parent != no_flow ? &table_[parent] : nullptr;
    if (flow != nullptr && flow->state == FlowState::blocked && parsed.is_malformed())
        return {Effects::finish, flow->exempt_disposition()};
    const SlotView worker = flow != nullptr ? host_.view(flow->slot) : SlotView();
    const bool accompanies = worker.open && (flow->is_exempt() || worker.serves(flow->generation()));
    const bool syn = tcp::is_syn(parsed.tcp_flags);
    Share share = parsed.has(ParsedPacket::not_ip) ? Share::not_ip : Share::other_ip;
    if (syn) share = Share::half_open_tcp;
    return dispatch_or_finish(accompanies ? flow->slot : host_.choose_slot(parsed, false),
                              {.flags = static_cast<uint8_t>(syn ? IDSLB_OPENS : 0), .share = share});
}

Effects FlowStateMachine::dispatch_or_finish(uint8_t slot, const DispatchOptions& options) {
    const auto refusal = host_.dispatch(slot, options).refusal;
    return refusal ? Effects{Effects::finish, uninspected(*refusal, no_flow)} : Effects();
}

}  // namespace idslb
