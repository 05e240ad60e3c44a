#include "datapath/flows/exempter.hpp"

namespace idslb {

bool Exempter::exempt(FlowId id, FlowState state, Cause cause, RuleId rule) {
    Flow& flow = context_.flows[id];
    FlowExtra& extra = context_.flows.extra(id);
    const bool changes = flow.state != state;
    if (changes) offload_.withdraw(id);
    // Suricata would reject the rest of a connection that it has missed a part of.
    if (state == FlowState::bypassed || flow.state == FlowState::orphaned) extra.has_gap = true;
    if (!flow.is_exempt() && extra.claim == 0) extra.inspected.generation = flow.generation;
    context_.flows.set_state(id, state, cause);
    flow.clear(Flow::needs_l7);
    flow.clear(Flow::ordering);
    flow.rule = rule;
    extra.phase = FlowExtra::Phase::none;
    return changes;
}

bool Exempter::lift(FlowId id) {
    Flow& flow = context_.flows[id];
    const FlowExtra& extra = context_.flows.extra(id);
    if (!flow.is_exempt()) return false;
    const bool has_gap = context_.ips && flow.key.is_tcp() && extra.has_gap;
    if (flow.state == FlowState::bypassed && (extra.claim != 0 || has_gap))
        return exempt(id, flow.state, flow.cause);
    if (extra.claim != 0 || (has_gap && extra.released))
        return exempt(id, FlowState::bypassed, Cause::operator_order);

    offload_.withdraw(id);
    context_.flows.set_state(id, has_gap ? FlowState::orphaned : FlowState::inspected,
                             has_gap ? Cause::orphaned : Cause::none);
    flow.generation = static_cast<uint16_t>(extra.inspected.generation);
    return true;
}

bool Exempter::release(FlowId id) {
    context_.flows.extra(id).released = true;
    return lift(id);
}

void Exempter::claim(FlowId id, uint32_t sequence) {
    FlowExtra& extra = context_.flows.extra(id);
    if (extra.claim == 0) extra.set_aside(std::exchange(context_.flows[id].counters, {}));
    __atomic_store_n(&extra.claim, idslb_claim(sequence), __ATOMIC_RELEASE);
}

void Exempter::obey(const InFlight& held, const idslb_verdict& verdict) {
    const FlowId id = held.flow;
    const Flow& flow = context_.flows[id];
    const FlowExtra& extra = context_.flows.extra(id);
    const bool asked = held.shunted_for != Cause::none;
    // Suricata has let go of a shunted flow, so what it dropped a moment ago would now pass when sent again.
    const bool blocks =
        ((verdict.flags & IDSLB_BLOCK_FLOW) != 0 || (asked && extra.had_drop)) && context_.ips;
    if (!asked && !context_.settings->rules.bypass.from_suricata && extra.claim == 0) return;

    if (blocks && extra.released) {
        exempt(id, FlowState::bypassed, Cause::operator_order);
    } else if (blocks && flow.state != FlowState::blocked && flow.cause != Cause::operator_order) {
        exempt(id, FlowState::blocked, Cause::suricata);
    } else if (!flow.is_exempt()) {
        exempt(id, FlowState::bypassed, asked ? held.shunted_for : Cause::suricata,
               held.shunted_for == Cause::rule ? extra.rule : no_rule);
    }
    claim(id, verdict.sequence);
}

}  // namespace idslb
