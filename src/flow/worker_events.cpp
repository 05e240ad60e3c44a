// Verdicts, and packets that get none.

#include "flow/state_machine.hpp"

namespace idslb {
namespace {

bool drops_whole_flow(const idslb_verdict& verdict) {
    return (verdict.flags & IDSLB_BLOCK_FLOW) != 0 || verdict.reason == IDSLB_REASON_FLOW;
}

bool drops_for_content(const idslb_verdict& verdict) {
    return verdict.action == IDSLB_DROP && (drops_whole_flow(verdict) || verdict.reason == IDSLB_REASON_RULE);
}

}  // namespace

FlowId FlowStateMachine::flow_of(const DispatchedPacket& packet) const {
    return table_.still_holds(packet.flow, packet.flow_hash) ? packet.flow : no_flow;
}

void FlowStateMachine::obey(FlowId id, const DispatchedPacket& packet, const idslb_verdict& verdict) {
    FlowExtra& extra = table_.extra(id);
    const bool asked = packet.shunted_for != Cause::none;
    if (!asked && !policy_->rules.bypass.from_suricata && extra.claim == 0) return;
    // Suricata has let go of the flow, so what it dropped earlier would now pass when sent again.
    if (policy_->ips() && ((verdict.flags & IDSLB_BLOCK_FLOW) != 0 || extra.had_drop)) {
        extra.by_worker = WorkerAction::block;
    } else if (!table_[id].is_exempt() && packet.shunted_for == Cause::rule) {
        extra.by_rule = Action::bypass;
    } else if (!table_[id].is_exempt() && extra.by_worker != WorkerAction::block) {
        extra.by_worker = asked ? WorkerAction::shunt : WorkerAction::bypass;
    }
    transitions_.resolve(id, *policy_);
    // Under a release the state may not have followed, but the worker has let go all the same.
    if (!table_[id].is_exempt()) transitions_.let_go(id);
    transitions_.claim(id, verdict.sequence);
}

void FlowStateMachine::note_reading(const DispatchedPacket& packet, const idslb_verdict& verdict) {
    const FlowId id = flow_of(packet);
    const unsigned reason = idslb_reading_in(verdict.flags);
    if (id != no_flow && reason < IDSLB_UNREAD_COUNT)
        table_[id].set_unread(static_cast<idslb_unread>(reason));
}

Effects FlowStateMachine::on_verdict(const DispatchedPacket& packet, const idslb_verdict& verdict) {
    if ((verdict.flags & IDSLB_READING_FLAGS) != 0) note_reading(packet, verdict);
    const bool drop = verdict.action == IDSLB_DROP && policy_->ips() && !packet.forwarded;
    const bool concerns_flow = (verdict.flags & (IDSLB_BYPASS_FLOW | IDSLB_BLOCK_FLOW)) != 0 ||
                               (packet.shunted_for != Cause::none && !drop);
    const FlowId id = drop || concerns_flow || packet.drop_after_log ? flow_of(packet) : no_flow;
    Effects effects{Effects::finish, drop                    ? Disposition(Outcome::inspected_drop)
                                     : packet.drop_after_log ? Disposition(Outcome::blocked, Cause::rule)
                                                             : Disposition(Outcome::inspected_pass)};
    if (id == no_flow) return effects;

    const Flow& flow = table_[id];
    FlowExtra& extra = table_.extra(id);
    if (drop && drops_for_content(verdict)) extra.had_drop = true;
    if (concerns_flow) obey(id, packet, verdict);
    if (drop && drops_whole_flow(verdict) && extra.is_released()) {
        effects.disposition = Disposition(Outcome::bypassed, Cause::operator_order);
    } else if (!drop && concerns_flow && flow.state == FlowState::blocked) {
        effects.disposition =
            flow.exempt_disposition();  // Suricata passes a flow that it has let go of unseen
    }
    if (effects.disposition.outcome() == Outcome::blocked) effects.rule = flow.rule();
    return effects;
}

void FlowStateMachine::on_late_verdict(const DispatchedPacket& packet, const idslb_verdict& verdict) {
    const FlowId id =
        policy_->ips() && !packet.forwarded && drops_for_content(verdict) ? flow_of(packet) : no_flow;
    if (id == no_flow) return;
    table_.extra(id).had_drop = true;
    if (drops_whole_flow(verdict)) table_.extra(id).by_worker = WorkerAction::block;
    transitions_.resolve(id, *policy_);
}

Disposition FlowStateMachine::on_no_verdict(const DispatchedPacket& packet, bool worker_may_return) {
    if (packet.drop_after_log) return Disposition(Outcome::blocked, Cause::rule);
    const FlowId id = flow_of(packet);
    const Disposition disposition = uninspected(Cause::worker_down, id);
    if (policy_->passes(disposition) && id != no_flow)
        note_passed_uninspected(id, worker_may_return ? Cause::worker_down : Cause::orphaned);
    return disposition;
}

// What a signature once dropped, the sender will send again, so that flow never goes uninspected.
Disposition FlowStateMachine::uninspected(Cause cause, FlowId id) const {
    if (id != no_flow && table_[id].state == FlowState::blocked) return table_[id].exempt_disposition();
    const bool distrusted = id != no_flow && table_.extra(id).had_drop && !table_.extra(id).is_released();
    return Disposition::uninspected(policy_->passes_uninspected(cause) && !distrusted, cause);
}

// In ips, Suricata would reject the rest of a TCP connection that it has missed a part of. An IDS would
// stop reading it.
void FlowStateMachine::note_passed_uninspected(FlowId id, Cause cause) {
    Flow& flow = table_[id];
    if (!flow.key.is_tcp() || flow.state != FlowState::inspected || flow.cause == Cause::freed) return;
    if (policy_->ips()) return transitions_.orphan(id, cause);
    if (policy_->failure.existing == ExistingConnections::inspect && !policy_->replay)
        flow.set(Flow::picked_up);
}

}  // namespace idslb
