#include "datapath/flows/flow_classifier.hpp"

namespace idslb {

void FlowClassifier::decide(const Packet& packet, FlowId id, uint64_t hash) {
    const ParsedPacket& parsed = packet.parsed;
    FlowTable& flows = context_.flows;
    if ((parsed.tcp_flags & tcp::syn) != 0 && flows[id].has(Flow::offloaded))
        return offload_.hold_until_withdrawn(packet, id);
    if (starts_new_connection(packet, flows[id])) id = manager_.restart(id, packet, hash);
    if (id == no_flow) return decide_without_flow(packet, no_flow);

    Flow& flow = flows[id];
    flow.last_seen = context_.flow_clock;
    if (flow.state == FlowState::inspected && !context_.channels[flow.slot].serves(flow.generation))
        follow_lost_worker(packet, id);
    if (tcp::is_syn(parsed.tcp_flags) && (flow.has(Flow::established) || flow.state != FlowState::inspected))
        return ask_to_reopen(packet, id);
    if (flow.is_provisional() &&
        (!is_on_its_side(packet, flow) || context_.now > context_.settings->adopt_until))
        return decide_without_flow(packet, no_flow);

    const bool fragment = parsed.has(ParsedPacket::fragmented);
    // What came before a SYN, such as a stray RST, must not use up the flow's one reading.
    if ((parsed.tcp_flags & tcp::syn) != 0 && !flow.has(Flow::established) &&
        flow.state == FlowState::inspected && context_.flows.extra(id).phase == FlowExtra::Phase::none &&
        !context_.settings->rules.is_empty())
        flow.set(Flow::rules_stale);
    if (flow.has(Flow::rules_stale) && !fragment) evaluator_.review(packet, id);
    if (flow.state != FlowState::blocked &&
        follow_connection(flow, parsed, context_.queue_map.ports[packet.port].side))
        flows.mark_established(id);
    if (fragment) return decide_fragment(packet, id, hash);

    flow.count(parsed.direction, packet.length);
    const bool needs_l7 = flow.has(Flow::needs_l7) && flow.state == FlowState::inspected;
    const RuleEvaluator::Request request = needs_l7 ? evaluator_.watch(packet, id) : RuleEvaluator::Request();
    if (flow.state == FlowState::inspected) return inspect(packet, id, hash, request);
    if (!flow.is_exempt()) return finish_orphan(packet, id);
    if ((parsed.tcp_flags & (tcp::fin | tcp::rst)) != 0 && flow.is_closed()) offload_.note_closing(id);
    finish_exempt(context_.egress, packet, id, flow);
}

// Fragments can overlap, and so show us other ports than the receiver. They are never bypassed.
void FlowClassifier::decide_fragment(const Packet& packet, FlowId id, uint64_t hash) {
    Flow& flow = context_.flows[id];
    const FlowExtra& extra = context_.flows.extra(id);
    if (flow.state != FlowState::bypassed || extra.claim == 0)
        flow.count(packet.parsed.direction, packet.length);
    if (flow.state == FlowState::blocked) return finish_exempt(context_.egress, packet, id, flow);
    const Rule* rule = extra.released ? nullptr : evaluator_.rule_for(packet, {.matched_before = extra.rule});
    if (rule != nullptr && rule->action == Action::block) return finish_by_rule(packet, *rule);
    if (flow.state == FlowState::orphaned) return finish_orphan(packet, id);
    if (flow.state == FlowState::inspected) return inspect(packet, id, hash, {});
    enqueue_or_finish(
        packet, context_.channels[flow.slot].is_open() ? flow.slot : dispatcher_.choose_slot(packet.parsed),
        {});
}

// Only a TCP connection in ips is tied to its worker. Anything else is better inspected elsewhere.
void FlowClassifier::follow_lost_worker(const Packet& packet, FlowId id) {
    const Flow& flow = context_.flows[id];
    const bool had_session = flow.generation != 0 && (flow.has(Flow::saw_syn) || flow.has(Flow::established));
    if (context_.ips && flow.key.is_tcp() && had_session) {
        context_.flows.set_state(id, FlowState::orphaned, Cause::orphaned);
    } else {
        manager_.place(id, packet.parsed);
    }
}

// A connection that began with no worker to take it follows worker_down until there is one.
// What a rule once dropped, the sender will send again, so that connection never goes uninspected.
void FlowClassifier::finish_orphan(const Packet& packet, FlowId id) {
    const Flow& flow = context_.flows[id];
    Channel& channel = context_.channels[flow.slot];
    channel.count_missed();
    Cause cause = flow.cause;

    if (cause == Cause::worker_down && channel.state() != Channel::State::frozen &&
        context_.channels[dispatcher_.choose_slot(packet.parsed)].is_open())
        cause = Cause::orphaned;
    context_.egress.finish(packet, context_.uninspected(cause, id));
}

// Inline, each end has its side of the wire, and a packet from the other side is forged.
bool FlowClassifier::is_on_its_side(const Packet& packet, const Flow& flow) const {
    if (context_.queue_map.mode == Mode::ids || context_.queue_map.replay) return true;
    const unsigned end = packet.parsed.direction;
    const bool on_side_1 = context_.queue_map.ports[packet.port].side != 0;
    if (flow.has(Flow::seen_0, end)) return on_side_1 == flow.has(Flow::side_0, end);
    return !flow.has(Flow::seen_0, end ^ 1) || on_side_1 != flow.has(Flow::side_0, end ^ 1);
}

// Anyone can forge a SYN, so the proof is the other end's answer. Where that cannot be awaited, a
// bypass gives way: a tap may show one direction only, or the answer first.
bool FlowClassifier::starts_new_connection(const Packet& packet, const Flow& flow) const {
    const uint8_t flags = packet.parsed.tcp_flags;
    const bool bypassed = flow.state == FlowState::bypassed;
    if (tcp::is_syn(flags)) return bypassed && !flow.seen_both_ways();
    if (!tcp::is_syn_ack(flags)) return false;
    if (flow.has(Flow::reopening_0, packet.parsed.direction ^ 1U)) return is_on_its_side(packet, flow);
    return bypassed && flow.has(Flow::established) && context_.queue_map.ports[packet.port].needs_order;
}

// A SYN on an old entry is treated as a new connection's, but changes nothing yet.
void FlowClassifier::ask_to_reopen(const Packet& packet, FlowId id) {
    Flow& flow = context_.flows[id];
    const Rule* rule =
        context_.flows.extra(id).released ? nullptr : evaluator_.rule_for(packet, Content::unread());
    const Action action = rule != nullptr ? rule->action : Action::inspect;
    if (action == Action::block) return finish_by_rule(packet, *rule);
    if (is_on_its_side(packet, flow)) flow.set(Flow::reopening_0, packet.parsed.direction);
    if (action == Action::bypass) return finish_by_rule(packet, *rule);

    const bool still_inspected = flow.state == FlowState::inspected && !flow.has_both_fins();
    if (!still_inspected && !dispatcher_.takes_new_flows(flow.slot)) manager_.place(id, packet.parsed);
    // A verdict that bypasses the old connection may still be on its way.
    const bool may_be_exempt =
        flow.state != FlowState::inspected || context_.hidden_flow == 0 || flow.has(Flow::needs_l7);
    const Dispatcher::DispatchOptions options{.flags = static_cast<uint8_t>(may_be_exempt ? IDSLB_OPENS : 0),
                                              .opening = true};
    const auto refusal = dispatcher_.try_to_enqueue(flow.slot, packet, options);
    if (!refusal) return;
    if (!flow.is_exempt()) flow.clear(Flow::reopening_0, packet.parsed.direction);
    const Disposition disposition = context_.uninspected(*refusal, id);
    if (disposition.passes() && !still_inspected) {
        context_.note_passed_uninspected(id, *refusal);
        flow.forget_closing();
    }
    context_.egress.finish(packet, disposition);
}

void FlowClassifier::inspect(const Packet& packet, FlowId id, uint64_t hash, RuleEvaluator::Request request) {
    Flow& flow = context_.flows[id];
    const bool syn = tcp::is_syn(packet.parsed.tcp_flags);
    const bool first = flow.packets() == 1 && !tcp::is_syn_ack(packet.parsed.tcp_flags);
    const Dispatcher::DispatchOptions options{
        .flow = id,
        .flow_hash = hash,
        .flow_bytes = flow.bytes(),
        .flags = static_cast<uint8_t>((syn || first ? IDSLB_OPENS : 0) |
                                      (request.shunt_for != Cause::none ? IDSLB_SHUNT : 0)),
        .opening = !flow.has(Flow::established),
        .drop_after_log = request.then_block,
        .shunted_for = request.shunt_for};
    const uint32_t sequence = context_.channels[flow.slot].next_sequence();
    const auto refusal = dispatcher_.try_to_enqueue(flow.slot, packet, options);

    // In ips a bypass waits for the verdict, which may be to block.
    if (request.then_block || (request.shunt_for != Cause::none && !context_.ips && !refusal)) {
        const RuleId rule = request.shunt_for == Cause::rule ? context_.flows.extra(id).rule : no_rule;
        exempter_.exempt(id, request.then_block ? FlowState::blocked : FlowState::bypassed, request.shunt_for,
                         rule);
        if (!refusal) exempter_.claim(id, sequence);
    }
    if (!refusal) return;
    const Disposition disposition = context_.uninspected(*refusal, id);
    if (disposition.passes()) context_.note_passed_uninspected(id, *refusal);
    if (syn && !disposition.passes() && !flow.seen_both_ways() && !flow.is_exempt())
        flow.generation = 0;  // its next try is placed anew
    context_.egress.finish(packet, disposition);
}

void FlowClassifier::decide_without_flow(const Packet& packet, FlowId parent) {
    // With no entry to read a name into, the rules that need one are given up on.
    const Rule* rule =
        evaluator_.rule_for(packet, {.name_pending = true, .payload_pending = true, .gave_up = true});
    const bool whole = !packet.parsed.has(ParsedPacket::fragmented) &&
                       (!packet.parsed.has(ParsedPacket::related) || packet.parsed.has(ParsedPacket::not_ip));
    if (rule != nullptr && (rule->action == Action::block || (rule->action == Action::bypass && whole)))
        return finish_by_rule(packet, *rule);

    const Flow* flow = parent != no_flow ? &context_.flows[parent] : nullptr;
    if (flow != nullptr && flow->state == FlowState::blocked && packet.parsed.is_malformed())
        return context_.egress.finish(packet, flow->exempt_disposition());
    const bool accompanies = flow != nullptr && context_.channels[flow->slot].is_open() &&
                             (flow->is_exempt() || context_.channels[flow->slot].serves(flow->generation));
    const bool syn = tcp::is_syn(packet.parsed.tcp_flags);
    enqueue_or_finish(packet, accompanies ? flow->slot : dispatcher_.choose_slot(packet.parsed),
                      {.flags = static_cast<uint8_t>(syn ? IDSLB_OPENS : 0), .opening = syn});
}

void FlowClassifier::enqueue_or_finish(const Packet& packet, uint8_t slot,
                                       Dispatcher::DispatchOptions options) {
    if (const auto refusal = dispatcher_.try_to_enqueue(slot, packet, options))
        context_.egress.finish(packet, context_.uninspected(*refusal));
}

void FlowClassifier::finish_by_rule(const Packet& packet, const Rule& rule) {
    context_.rule_counts[rule.id].add(1, packet.length);
    context_.egress.finish(
        packet, Disposition(rule.action == Action::block ? Outcome::blocked : Outcome::bypassed, rule.cause),
        {.rule = rule.id});
}

}  // namespace idslb
