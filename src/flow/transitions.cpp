#include "flow/transitions.hpp"

namespace idslb {
namespace {

// Ageing and commands change up to 2,048 flows before their effects are taken.
constexpr size_t most_effects = 4 * 2048;

std::string_view verdict_name(FlowState state) {
    if (state == FlowState::blocked) return "block";
    return state == FlowState::bypassed ? "bypass" : "inspect";
}

}  // namespace

Transitions::Transitions(FlowTable& table) : table_(table) {
    effects.reserve(most_effects);
}

void Transitions::enter(FlowId id, FlowState state, Cause cause, RuleId rule) {
    const Flow& flow = table_[id];
    const FlowState before = flow.state;
    table_.set_state(id, state, cause);
    if (state != before)
        effects.push_back({FlowEffect::log_change, id, flow.slot, before, state, cause, rule});
}

void Transitions::follow_connection(FlowId id, unsigned end, Connection::Segment segment, unsigned side) {
    Connection& connection = table_[id].connection;
    const Connection before = connection;
    connection.follow(end, segment, side);
    if (connection.is_established() && !before.is_established()) {
        table_.note_established(id);
        if (table_.extra(id).had_drop) store_verdict(id);
    }
    if (trace == nullptr) return;
    trace->add({"connection", Connection::state_names[before.state()],
                Connection::segment_names[static_cast<size_t>(segment)],
                Connection::state_names[connection.state()]});
}

void Transitions::step_coverage(FlowId id, Coverage::Event event) {
    Coverage& coverage = table_[id].coverage;
    const Coverage::State before = coverage.state();
    coverage.follow(event);
    if (trace == nullptr) return;
    trace->add({"coverage", Coverage::state_names[before], Coverage::event_names[static_cast<size_t>(event)],
                Coverage::state_names[coverage.state()]});
}

void Transitions::follow_coverage(FlowId id, Coverage::Event event, Cause cause) {
    const Flow& flow = table_[id];
    const Coverage::State before = flow.coverage.state();
    step_coverage(id, event);
    if (flow.is_exempt() || flow.coverage.state() == before) return;
    enter(id, flow.coverage.is_broken() ? FlowState::orphaned : FlowState::inspected, cause);
}

void Transitions::place(FlowId id, uint8_t slot, uint16_t generation) {
    Flow& flow = table_[id];
    flow.slot = slot;
    if (flow.is_exempt()) return;
    // With no generation, a freed flow's packets take no short cut until its worker has been told.
    flow.generation_or_rule = flow.coverage.state() == Coverage::skipped ? 0 : generation;
}

bool Transitions::resolve(FlowId id, RuleId order) {
    const Flow& flow = table_[id];
    const FlowState before = flow.state;
    const FlowVerdict verdict = verdict_on(flow, table_.extra(id), order, may_block);
    if (verdict.action != Action::inspect) {
        exempt(id, verdict);
    } else if (flow.is_exempt()) {
        return_to_inspection(id);
    }
    store_verdict(id);
    if (flow.state == before) return false;
    if (trace != nullptr) {
        const std::string_view party =
            flow.is_exempt() ? cause_names[static_cast<size_t>(flow.cause)] : "nobody";
        trace->add({"verdict", verdict_name(before), party, verdict_name(flow.state)});
    }
    return true;
}

// Orders and the rules on headers hold after a restart anyway.
void Transitions::store_verdict(FlowId id) {
    if (table_.feed == nullptr) return;
    const Flow& flow = table_[id];
    const FlowExtra& extra = table_.extra(id);
    StoredVerdict verdict;
    // A timed release only suspends a verdict, whereas a bypass is the operator's word against a drop.
    if (may_block && (flow.state != FlowState::bypassed || extra.is_released())) {
        const bool is_skipped = flow.coverage.state() == Coverage::skipped;
        verdict.had_drop = extra.had_drop;
        verdict.sid = extra.had_drop ? table_.dropped_by(id) : 0;
        verdict.blocked_by_worker = extra.by_worker == WorkerAction::block || (extra.had_drop && is_skipped);
        verdict.blocked_by_command = extra.by_command == Action::block;
        verdict.rule = extra.by_rule == Action::block ? blocks_on_content[extra.rule] : 0;
    }
    if (verdict.is_empty() && !table_.feed->has(id)) return;
    verdict.name = lasting_name(table_.name(id));
    verdict.is_established = flow.connection.is_established();
    verdict.is_for_any_vlan = !tracks_vlans;
    verdict.client = static_cast<uint8_t>(flow.connection.client());
    table_.feed->tell(id, verdict);
}

void Transitions::exempt(FlowId id, const FlowVerdict& verdict) {
    Flow& flow = table_[id];
    FlowExtra& extra = table_.extra(id);
    const FlowState state = verdict.action == Action::block ? FlowState::blocked : FlowState::bypassed;
    if (flow.state != state) withdraw(id);
    // A block leaves no gap, because the receiver has not had those packets either.
    const bool opens_gap = state == FlowState::bypassed && flow.key.is_tcp();
    if (opens_gap && flow.coverage.state() != Coverage::skipped) step_coverage(id, Coverage::Event::let_go);
    if (!flow.is_exempt() && extra.claim == 0) extra.inspected.generation = flow.generation();
    enter(id, state, verdict.cause, verdict.rule);
    flow.generation_or_rule = verdict.rule;
    flow.needs_l7 = false;
    flow.ordering = false;
    extra.phase = FlowExtra::Phase::none;
}

void Transitions::return_to_inspection(FlowId id) {
    Flow& flow = table_[id];
    withdraw(id);
    switch (flow.coverage.state()) {
        case Coverage::gap: enter(id, FlowState::orphaned, Cause::overload); break;
        case Coverage::orphaned: enter(id, FlowState::orphaned, Cause::orphaned); break;
        default: enter(id, FlowState::inspected, Cause::none);
    }
    place(id, flow.slot, static_cast<uint16_t>(table_.extra(id).inspected.generation));
}

bool Transitions::release(FlowId id) {
    const Flow& flow = table_[id];
    FlowExtra& extra = table_.extra(id);
    const bool was_exempt = flow.is_exempt();
    if (!was_exempt && !extra.had_drop) return false;
    // Its worker may hold a verdict of its own on the flow, and must start over.
    if (extra.had_drop || extra.by_worker != WorkerAction::none) {
        follow_coverage(id, Coverage::Event::let_go);
        place(id, flow.slot, 0);
    }
    extra.by_command = Action::inspect;
    extra.by_worker = WorkerAction::none;
    extra.had_drop = false;
    return resolve(id) || !was_exempt;
}

bool Transitions::take_back_drops(FlowId id) {
    const Flow& flow = table_[id];
    FlowExtra& extra = table_.extra(id);
    const bool was_exempt = flow.is_exempt();
    // After drops of single packets the worker is still reading the flow, and must keep its place.
    const bool starts_over = extra.had_flow_drop || extra.by_worker == WorkerAction::block;
    if (starts_over) {
        follow_coverage(id, Coverage::Event::let_go);
        place(id, flow.slot, 0);
        extra.by_worker = WorkerAction::none;
    }
    extra.had_drop = false;
    return resolve(id) || (starts_over && !was_exempt);
}

void Transitions::claim(FlowId id, uint32_t sequence) {
    FlowExtra& extra = table_.extra(id);
    if (extra.claim == 0) {
        step_coverage(id, Coverage::Event::let_go);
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

FlowId Transitions::end_claim(FlowId old) {
    const Flow flow = table_[old];
    const FlowExtra extra = table_.extra(old);
    const Ipv6Pair addresses = table_.name(old).ipv6;
    const uint32_t dropped_by = extra.had_drop || extra.had_flow_drop ? table_.dropped_by(old) : 0;
    end_for_reuse(old);
    const FlowId id = table_.insert(table_.hash_of(flow.key), flow.key, addresses);
    if (id == no_flow) return no_flow;
    table_[id] = flow;
    for (unsigned end = 0; end < 2; ++end)
        table_[id].count(end, extra.earlier[end].bytes, extra.earlier[end].packets);
    FlowExtra moved = extra;
    moved.claim = 0;
    moved.inspected = {};
    table_.extra(id) = moved;
    table_.dropped_by(id) = dropped_by;
    if (flow.connection.is_established()) table_.note_established(id);
    store_verdict(id);
    return id;
}

void Transitions::make_alias(FlowId id, FlowId of) {
    table_.extra(id).target_context = table_[of].key.context;
    table_[id].connection = Connection::established();
    table_.set_state(id, FlowState::alias, Cause::none);
}

void Transitions::withdraw(FlowId id) {
    FlowExtra& extra = table_.extra(id);
    if (!table_[id].offloaded || extra.withdrawing) return;
    extra.withdrawing = true;
    effects.push_back({FlowEffect::withdraw_from_nic, id});
}

void Transitions::end(FlowId id) {
    table_.retire(id);
    if (table_.extra(id).claim == 0) return table_.release(id);
    effects.push_back({FlowEffect::announce_end, id, table_[id].slot});
}

void Transitions::end_for_reuse(FlowId id) {
    effects.push_back({FlowEffect::disown, id, table_[id].slot});
    end(id);
}

}  // namespace idslb
