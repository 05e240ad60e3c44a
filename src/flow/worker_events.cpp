// What workers do with packets: take or refuse them, and give a verdict or none.

#include "flow/state_machine.hpp"

namespace idslb {
namespace {

bool drops_whole_flow(const idslb_verdict& verdict) {
    return (verdict.flags & IDSLB_BLOCK_FLOW) != 0 || verdict.reason == IDSLB_REASON_FLOW;
}

bool drops_for_content(const idslb_verdict& verdict) {
    return verdict.action == IDSLB_DROP && (drops_whole_flow(verdict) || verdict.reason == IDSLB_REASON_RULE);
}

bool is_overload(Cause cause) {
    return cause != Cause::worker_down && cause != Cause::orphaned && cause != Cause::predates;
}

// A rule has the request that it blocks logged, and Suricata the fragments of a flow that it has dropped.
Disposition blocked_after_log(bool is_fragment) {
    return Disposition(Outcome::blocked, is_fragment ? Cause::suricata : Cause::rule);
}

}  // namespace

Effects FlowStateMachine::on_dispatch(const PacketEvent& packet, const Effects& offer, DispatchResult result,
                                      const WorkerView& workers) {
    const FlowId id = offer.flow;
    const bool is_part_of_flow = offer.options.flow.id != no_flow;
    const bool asks_to_reopen = id != no_flow && !is_part_of_flow;
    if (asks_to_reopen && !result.refusal && is_on_its_side(packet, table_[id]))
        table_.extra(id).worker_has_syn = true;

    if (is_part_of_flow && !result.refusal && table_[id].coverage.state() == Coverage::skipped) {
        const bool is_tcp = table_[id].key.is_tcp();
        transitions_.follow_coverage(id, is_tcp ? Coverage::Event::tcp_taken : Coverage::Event::other_taken);
        // The worker starts over, so its earlier verdicts are void.
        table_.extra(id).by_worker = WorkerAction::none;
        table_.extra(id).had_drop = false;
        table_.extra(id).had_flow_drop = false;
        transitions_.store_verdict(id);
        place(id, offer.slot, workers);
    }
    if (is_part_of_flow) exempt_without_verdict(id, offer.options, result);
    return result.refusal ? on_refusal(packet, offer, *result.refusal) : Effects();
}

// A rule's block needs no verdict. Nor does a bypass outside ips, where no verdict could be to block.
void FlowStateMachine::exempt_without_verdict(FlowId id, const DispatchOptions& options,
                                              DispatchResult result) {
    const bool bypasses = options.shunted_for != Cause::none && !policy_->ips() && !result.refusal;
    if (!options.drop_after_log && !bypasses) return;
    FlowExtra& extra = table_.extra(id);
    if (options.shunted_for == Cause::rule) {
        extra.by_rule = options.drop_after_log ? Action::block : Action::bypass;
    } else {
        extra.by_worker = WorkerAction::shunt;
    }
    if (!result.refusal) transitions_.claim(id, result.sequence);
    transitions_.resolve(id);
}

Effects FlowStateMachine::on_refusal(const PacketEvent& packet, const Effects& offer, Cause cause) {
    const FlowId id = offer.options.flow.id;
    if (id == no_flow && offer.options.drop_after_log)
        return {Effects::finish, blocked_after_log(packet.is_fragment())};
    const Effects effects{Effects::finish, uninspected(cause, offer.flow)};
    if (id == no_flow) return effects;
    if (policy_->passes(effects.disposition)) {
        if (table_[id].packets() == 1) note_unseen_start(id);
        note_passed_uninspected(id, cause);
        return effects;
    }

    // The packet that was to start the flow at its worker is dropped, so the next try starts over: a SYN is
    // placed anew, and a pick-up is made again.
    const Flow& flow = table_[id];
    if (flow.state != FlowState::inspected || (offer.options.flags & IDSLB_OPENS) == 0) return effects;
    const bool is_first_syn = packet.is_syn() && !flow.connection.is_answered();
    if (is_first_syn || flow.coverage.state() == Coverage::picked_up) transitions_.place(id, flow.slot, 0);
    return effects;
}

FlowId FlowStateMachine::flow_of(const DispatchedPacket& packet) const {
    return table_.still_holds(packet.flow, packet.flow_hash) ? packet.flow : no_flow;
}

void FlowStateMachine::note_reading(const DispatchedPacket& packet, const idslb_verdict& verdict) {
    const FlowId id = flow_of(packet);
    const unsigned reason = idslb_reading_in(verdict.flags);
    if (id != no_flow && reason < IDSLB_UNREAD_COUNT)
        transitions_.set_unread(id, static_cast<idslb_unread>(reason));
}

void FlowStateMachine::note_drop(FlowId id, const idslb_verdict& verdict) {
    FlowExtra& extra = table_.extra(id);
    uint32_t& dropped_by = table_.dropped_by(id);
    const bool is_first = !extra.had_drop && !extra.had_flow_drop;
    // A worker need not name the signature again for the later packets of a flow that it has dropped.
    const bool follows_from_earlier =
        extra.had_flow_drop && verdict.reason == IDSLB_REASON_FLOW && verdict.rule == 0;
    const bool is_by_signature = verdict.reason == IDSLB_REASON_RULE || verdict.reason == IDSLB_REASON_FLOW;
    const uint32_t sid = is_by_signature && (verdict.flags & IDSLB_OTHER_CAUSE) == 0 ? verdict.rule : 0;
    if (is_first) {
        dropped_by = sid;
    } else if (!follows_from_earlier && dropped_by != sid) {
        dropped_by = 0;
    }
    extra.had_drop = true;
    if (drops_whole_flow(verdict)) extra.had_flow_drop = true;
    transitions_.store_verdict(id);
}

// The worker has let go of the flow.
void FlowStateMachine::obey(FlowId id, const DispatchedPacket& packet, const idslb_verdict& verdict) {
    FlowExtra& extra = table_.extra(id);
    const bool was_asked = packet.shunted_for != Cause::none;
    if (!was_asked && !policy_->rules.bypass.from_suricata && extra.claim == 0) return;

    // What it dropped earlier would now pass when it is sent again.
    const bool keeps_a_drop = policy_->ips() && extra.had_drop;
    // Outside ips this comes from a worker of the old mode. It then has no force, and is no bypass either.
    const bool blocks = (verdict.flags & IDSLB_BLOCK_FLOW) != 0 || keeps_a_drop;
    // A bypass that comes too late must not outlast the exemption that came first.
    const bool bypasses = !blocks && !table_[id].is_exempt();
    if (blocks) {
        extra.by_worker = WorkerAction::block;
    } else if (bypasses && packet.shunted_for == Cause::rule) {
        extra.by_rule = Action::bypass;
    } else if (bypasses && extra.by_worker != WorkerAction::block) {
        extra.by_worker = was_asked ? WorkerAction::shunt : WorkerAction::bypass;
    }
    transitions_.claim(id, verdict.sequence);
    transitions_.resolve(id);
}

Effects FlowStateMachine::on_verdict(const DispatchedPacket& packet, const idslb_verdict& verdict) {
    if ((verdict.flags & IDSLB_READING_FLAGS) != 0) note_reading(packet, verdict);
    const bool drops = verdict.action == IDSLB_DROP && policy_->ips() && !packet.forwarded;
    const bool confirms_shunt = packet.shunted_for != Cause::none && !drops;
    // After a fragment the worker would not fetch the flow's totals, so the next whole packet decides.
    const bool is_on_flow =
        (verdict.flags & (IDSLB_BYPASS_FLOW | IDSLB_BLOCK_FLOW)) != 0 && !packet.is_fragment;
    const bool lets_go = is_on_flow || confirms_shunt;

    Effects effects{Effects::finish, Disposition(Outcome::inspected_pass)};
    if (packet.drop_after_log) effects.disposition = blocked_after_log(packet.is_fragment);
    if (drops) effects.disposition = Disposition(Outcome::inspected_drop);
    if (effects.disposition.passes() && !lets_go) return effects;
    const FlowId id = flow_of(packet);
    if (id == no_flow) return effects;

    const Flow& flow = table_[id];
    const FlowExtra& extra = table_.extra(id);
    if (drops && drops_for_content(verdict)) note_drop(id, verdict);
    if (lets_go) obey(id, packet, verdict);
    // A timed release forgives a drop of the whole flow.
    if (drops && drops_whole_flow(verdict) && extra.is_released())
        effects.disposition = Disposition(Outcome::bypassed, Cause::operator_order);
    // Suricata passes the packets of a flow that it has let go of unseen.
    if (!drops && lets_go && flow.state == FlowState::blocked)
        effects.disposition = flow.exempt_disposition();
    if (effects.disposition.outcome() == Outcome::blocked) effects.rule = flow.rule();
    // The worker may have given this verdict just before the allowance came.
    if (drops) free_if_allowed(id);
    return effects;
}

void FlowStateMachine::on_late_verdict(const DispatchedPacket& packet, const idslb_verdict& verdict) {
    if (!policy_->ips() || packet.forwarded || !drops_for_content(verdict)) return;
    const FlowId id = flow_of(packet);
    if (id == no_flow) return;
    note_drop(id, verdict);
    if (drops_whole_flow(verdict)) table_.extra(id).by_worker = WorkerAction::block;
    transitions_.resolve(id);
    free_if_allowed(id);
}

Disposition FlowStateMachine::on_no_verdict(const DispatchedPacket& packet, bool worker_may_return) {
    if (packet.drop_after_log) return blocked_after_log(packet.is_fragment);
    const FlowId id = flow_of(packet);
    const Disposition disposition = uninspected(Cause::worker_down, id);
    if (policy_->passes(disposition) && id != no_flow)
        note_passed_uninspected(id, worker_may_return ? Cause::worker_down : Cause::orphaned);
    return disposition;
}

Disposition FlowStateMachine::uninspected(Cause cause, FlowId id) const {
    const bool passes = policy_->passes_uninspected(cause);
    if (id == no_flow) return Disposition::uninspected(passes, cause);
    if (table_[id].state == FlowState::blocked) return table_[id].exempt_disposition();
    // What a signature once dropped, the sender will send again.
    return Disposition::uninspected(passes && !table_.extra(id).must_not_pass_unread(), cause);
}

// Its worker has missed a part of the flow, which only a TCP connection's later packets suffer from.
void FlowStateMachine::note_passed_uninspected(FlowId id, Cause cause) {
    const Flow& flow = table_[id];
    if (!flow.key.is_tcp() || flow.state != FlowState::inspected) return;
    if (policy_->ips()) {
        const auto event =
            is_overload(cause) ? Coverage::Event::overload_passed : Coverage::Event::worker_lost;
        return transitions_.follow_coverage(id, event, cause);
    }
    // Otherwise the yaml's stream.midstream decides, as it does for a capture file.
    if (policy_->failure.existing == ExistingConnections::inspect && policy_->misses_packets)
        transitions_.follow_coverage(id, Coverage::Event::ids_missed);
}

}  // namespace idslb
