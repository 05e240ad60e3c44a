#include "flow/transitions.hpp"

#include <utility>

namespace idslb {
namespace {

struct Request {
    Action action;
    Cause cause;
    RuleId rule = no_rule;
};

Request request_of(WorkerAction action) {
    if (action == WorkerAction::none) return {Action::inspect, Cause::none};
    return {action == WorkerAction::block ? Action::block : Action::bypass,
            action == WorkerAction::shunt ? Cause::shunt : Cause::suricata};
}

// Precedence, stated once:
//   1. A release silences every other party, but for a worker that has let go of the flow.
//   2. A timed order silences the rules.
//   3. Of what remains, any block outranks any bypass.
//   4. Among equals, the present cause stays. Otherwise: the worker, a command, an order, a rule.
std::optional<Request> winning_request(const Flow& flow, const FlowExtra& extra, RuleId order) {
    const Request worker = request_of(extra.by_worker);
    if (extra.is_released()) return worker.action == Action::bypass ? std::optional(worker) : std::nullopt;
    if (order == no_rule && flow.cause == Cause::operator_order) order = flow.rule();
    const std::array requests{worker, Request{extra.by_command, Cause::operator_order},
                              extra.by_order != Action::inspect
                                  ? Request{extra.by_order, Cause::operator_order, order}
                                  : Request{extra.by_rule, Cause::rule, extra.rule}};
    for (const Action action : {Action::block, Action::bypass}) {
        std::optional<Request> winner;
        for (const Request& request : requests) {
            if (request.action == action && (!winner || request.cause == flow.cause)) winner = request;
        }
        if (winner) return winner;
    }
    return std::nullopt;
}

}  // namespace

bool Transitions::is_allowed(FlowState from, FlowState to) {
    // The table in state_machine.hpp. Columns: unused, inspected, orphaned, bypassed, blocked, alias,
    // retired.
    static constexpr std::array<std::string_view, flow_states> allowed{
        ".x.....",  // unused
        "..xxxxx",  // inspected
        ".x.xx.x",  // orphaned
        ".xxxx.x",  // bypassed
        ".xxxx.x",  // blocked
        "......x",  // alias
        "x......",  // retired
    };
    return allowed[static_cast<size_t>(from)][static_cast<size_t>(to)] == 'x';
}

void Transitions::enter(FlowId id, FlowState state, Cause cause, RuleId rule) {
    const FlowState before = table_[id].state;
    assert(is_allowed(before, state));
    table_.set_state(id, state, cause);
    if (state != before && state != FlowState::alias) host_.note_change(id, before, rule);
}

bool Transitions::resolve(FlowId id, const FlowPolicy& policy, RuleId order) {
    const Flow& flow = table_[id];
    const FlowState before = flow.state;
    if (const auto request = winning_request(flow, table_.extra(id), order)) {
        exempt(id, request->action == Action::block ? FlowState::blocked : FlowState::bypassed,
               request->cause, request->rule);
    } else if (flow.is_exempt()) {
        return_to_inspection(id, policy);
    }
    return flow.state != before;
}

void Transitions::exempt(FlowId id, FlowState state, Cause cause, RuleId rule) {
    Flow& flow = table_[id];
    FlowExtra& extra = table_.extra(id);
    if (flow.state != state) withdraw(id);
    if (state == FlowState::bypassed || flow.state == FlowState::orphaned) extra.has_gap = true;
    if (!flow.is_exempt() && extra.claim == 0) extra.inspected.generation = flow.generation();
    enter(id, state, cause, rule);
    flow.clear(Flow::needs_l7);
    flow.clear(Flow::ordering);
    flow.generation_or_rule = rule;
    extra.phase = FlowExtra::Phase::none;
}

// Nobody asks for the exemption any more. In ips, though, Suricata would reject the rest of a
// connection that it has missed a part of, and in any mode it ignores one that it has let go of.
void Transitions::return_to_inspection(FlowId id, const FlowPolicy& policy) {
    Flow& flow = table_[id];
    const FlowExtra& extra = table_.extra(id);
    const bool has_gap = policy.ips() && flow.key.is_tcp() && extra.has_gap;
    const bool can_pick_up = policy.failure.existing == ExistingConnections::inspect && !extra.had_drop;
    const bool was_let_through = flow.state == FlowState::bypassed || extra.is_released();
    if (extra.claim != 0 || (has_gap && !can_pick_up && was_let_through)) {
        if (extra.had_drop && !extra.is_released())
            return exempt(id, FlowState::blocked, Cause::suricata, no_rule);
        return exempt(id, FlowState::bypassed,
                      flow.state == FlowState::bypassed ? flow.cause : Cause::operator_order, no_rule);
    }
    withdraw(id);
    enter(id, has_gap ? FlowState::orphaned : FlowState::inspected, has_gap ? Cause::orphaned : Cause::none);
    flow.generation_or_rule = static_cast<uint16_t>(extra.inspected.generation);
}

void Transitions::pick_up(FlowId id, uint8_t slot) {
    Flow& flow = table_[id];
    if (flow.state != FlowState::inspected)
        enter(id, FlowState::inspected, flow.cause == Cause::predates ? Cause::predates : Cause::none);
    flow.set(Flow::picked_up);
    table_.extra(id).has_gap = false;
    place(id, slot);
}

void Transitions::place(FlowId id, uint8_t slot) {
    Flow& flow = table_[id];
    flow.slot = slot;
    if (!flow.is_exempt()) flow.generation_or_rule = host_.view(slot).generation;
}

void Transitions::make_alias(FlowId id, FlowId of) {
    table_[id].counters.bytes[0] = table_[of].key.context;
    table_[id].set(Flow::established);
    enter(id, FlowState::alias, Cause::none);
}

void Transitions::claim(FlowId id, uint32_t sequence) {
    FlowExtra& extra = table_.extra(id);
    if (extra.claim == 0) {
        const idslb_flow_counters seen = std::exchange(table_[id].counters, {});
        for (unsigned end = 0; end < 2; ++end) {
            extra.earlier[end] = {std::min<uint64_t>(seen.packets[end], (1 << 27) - 1),
                                  std::min<uint64_t>(seen.bytes[end], (1ULL << 37) - 1)};
        }
    }
    __atomic_store_n(&extra.claim, idslb_claim(sequence), __ATOMIC_RELEASE);
}

void Transitions::withdraw(FlowId id) {
    FlowExtra& extra = table_.extra(id);
    if (!table_[id].has(Flow::offloaded) || extra.withdrawing) return;
    extra.withdrawing = true;
    host_.withdraw_from_nic(id);
}

void Transitions::end(FlowId id) {
    assert(is_allowed(table_[id].state, FlowState::retired));
    table_.retire(id);
    if (table_.extra(id).claim == 0 || !host_.announce_end(table_[id].slot, id)) table_.release(id);
}

}  // namespace idslb
