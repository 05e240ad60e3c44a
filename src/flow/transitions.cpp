#include "flow/transitions.hpp"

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
//   1. A timed release silences every other party, but for a worker that has let go of the flow.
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
    if (state == FlowState::bypassed || flow.state == FlowState::orphaned || flow.cause == Cause::freed)
        extra.has_gap = true;
    if (!flow.is_exempt() && extra.claim == 0) extra.inspected.generation = flow.generation();
    enter(id, state, cause, rule);
    flow.clear(Flow::needs_l7);
    flow.clear(Flow::ordering);
    flow.generation_or_rule = rule;
    extra.phase = FlowExtra::Phase::none;
}

bool Transitions::release(FlowId id, const FlowPolicy& policy) {
    const Flow& flow = table_[id];
    FlowExtra& extra = table_.extra(id);
    if (!flow.is_exempt() && !extra.had_drop) return false;
    const bool worker_has_a_verdict = extra.had_drop || extra.by_worker != WorkerAction::none;
    extra.by_command = Action::inspect;
    extra.by_worker = WorkerAction::none;
    extra.had_drop = false;
    if (!worker_has_a_verdict) return resolve(id, policy);
    extra.has_gap = true;
    extra.is_owed_pick_up = true;
    if (winning_request(flow, extra, no_rule)) return resolve(id, policy);
    set_free(id);
    return true;
}

// Its worker is to forget the flow and pick it up, whatever becomes of orphans.
void Transitions::set_free(FlowId id) {
    Flow& flow = table_[id];
    withdraw(id);
    if (flow.state == FlowState::inspected) {
        table_.set_state(id, FlowState::inspected, Cause::freed);
    } else {
        enter(id, FlowState::inspected, Cause::freed);
    }
    flow.set(Flow::picked_up);
    flow.generation_or_rule = 0;
}

// Nobody asks for the exemption any more. Suricata cannot simply go on, though, with a connection that it
// has missed a part of, or with a flow that it has let go of.
void Transitions::return_to_inspection(FlowId id, const FlowPolicy& policy) {
    Flow& flow = table_[id];
    const FlowExtra& extra = table_.extra(id);
    const bool was_let_go = extra.claim != 0;
    const bool has_gap = flow.key.is_tcp() && extra.has_gap;
    const bool was_bypassed = flow.state == FlowState::bypassed;
    if (extra.is_released() && (was_let_go || (has_gap && extra.had_drop)))
        return exempt(id, FlowState::bypassed, was_bypassed ? flow.cause : Cause::operator_order, no_rule);
    if (was_let_go || (has_gap && (was_bypassed || extra.is_released() || !policy.ips()))) {
        // What a signature once dropped, the sender will send again, and a worker in mid-stream might miss
        // it.
        if (extra.had_drop) return exempt(id, FlowState::blocked, Cause::suricata, no_rule);
        return set_free(id);
    }
    withdraw(id);
    enter(id, has_gap ? FlowState::orphaned : FlowState::inspected, has_gap ? Cause::orphaned : Cause::none);
    flow.generation_or_rule = static_cast<uint16_t>(extra.inspected.generation);
}

void Transitions::pick_up(FlowId id, uint8_t slot) {
    Flow& flow = table_[id];
    if (flow.state != FlowState::inspected) {
        enter(id, FlowState::inspected, flow.cause == Cause::predates ? Cause::predates : Cause::none);
    } else if (flow.cause == Cause::freed) {
        table_.set_state(id, FlowState::inspected, Cause::none);
    }
    flow.clear(Flow::picked_up);
    if (flow.key.is_tcp()) flow.set(Flow::picked_up);
    table_.extra(id).has_gap = false;
    place(id, slot);
}

FlowId Transitions::end_claim(FlowId old) {
    const Flow flow = table_[old];
    const FlowExtra extra = table_.extra(old);
    const Ipv6Pair addresses = table_.name(old).ipv6;
    host_.disown(flow.slot, old);
    end(old);
    const FlowId id = table_.insert(table_.hash_of(flow.key), flow.key, addresses);
    if (id == no_flow) return no_flow;
    table_[id] = flow;
    for (unsigned end = 0; end < 2; ++end)
        table_[id].count(end, extra.earlier[end].bytes, extra.earlier[end].packets);
    FlowExtra moved = extra;
    moved.claim = 0;
    moved.inspected = {};
    table_.extra(id) = moved;
    if (flow.has(Flow::established)) table_.mark_established(id);
    return id;
}

void Transitions::place(FlowId id, uint8_t slot) {
    Flow& flow = table_[id];
    flow.slot = slot;
    // With no generation, a freed flow's packets take no short cut until its worker has been told.
    if (!flow.is_exempt() && flow.cause != Cause::freed)
        flow.generation_or_rule = host_.view(slot).generation;
}

void Transitions::make_alias(FlowId id, FlowId of) {
    table_[id].counters.bytes[0] = table_[of].key.context;
    table_[id].set(Flow::established);
    enter(id, FlowState::alias, Cause::none);
}

void Transitions::claim(FlowId id, uint32_t sequence) {
    FlowExtra& extra = table_.extra(id);
    if (extra.claim == 0) {
        idslb_packed_counters& counters = table_[id].counters;
        const idslb_flow_counters seen = idslb_unpack_counters(&counters);
        counters = {.bytes = {}, .packets = {}, .last_time_ns = seen.last_time_ns};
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
