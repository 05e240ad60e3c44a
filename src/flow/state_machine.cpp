#include "flow/state_machine.hpp"

namespace idslb {
namespace {

// Anyone can forge a RST, so it shortens an entry's life only when the table needs the room.
uint16_t timeout_of(const Flow& flow, const FlowTimeouts& timeouts, bool crowded) {
    const uint16_t usual = flow.key.is_tcp() ? timeouts.tcp : timeouts.other;
    if (!flow.has(Flow::established)) return timeouts.opening;
    if (flow.state == FlowState::blocked) return usual;
    const bool closed = flow.has_both_fins() || (crowded && flow.has(Flow::reset));
    return closed ? std::min(timeouts.closed, usual) : usual;
}

}  // namespace

FlowStateMachine::FlowStateMachine(std::span<std::byte> memory, uint32_t capacity, const FlowPolicy& policy,
                                   FlowHost& host, unsigned thread)
    : policy_(&policy),
      host_(host),
      table_(memory, capacity, policy.parser.secret()),
      evaluator_(table_, transitions_, policy_, thread) {}

void FlowStateMachine::set_time(Nanoseconds now, Nanoseconds traffic_time) {
    constexpr uint64_t max_step = uint64_t{8} * 3600;  // past every timeout, and short of a wrap
    const uint64_t seconds = traffic_time / second;
    clock_ += static_cast<uint16_t>(std::min(seconds - last_second_, max_step));
    last_second_ = seconds;
    now_ = now;
}

bool FlowStateMachine::on_command(FlowId id, Action action, RuleId order) {
    const Flow& flow = table_[id];
    FlowExtra& extra = table_.extra(id);
    if (flow.state == FlowState::alias) return false;
    if (action == Action::bypass && flow.state == FlowState::blocked && flow.cause != Cause::operator_order)
        return false;
    if (action == Action::bypass && extra.by_command == Action::block) return false;

    // The latest word of the operator's counts.
    if (action != Action::release && extra.by_command == Action::release) extra.by_command = Action::inspect;
    if (order != no_rule) {
        extra.by_order = action;
    } else {
        extra.by_command = action;
        if (extra.by_order == Action::release) extra.by_order = Action::inspect;
    }
    return transitions_.resolve(id, *policy_, order);
}

void FlowStateMachine::on_new_rules(FlowId id) {
    table_[id].set(Flow::rules_stale);
    transitions_.withdraw(id);
}

void FlowStateMachine::on_nic_counts(FlowId id, unsigned direction, uint64_t packets, uint64_t bytes) {
    Flow& flow = table_[id];
    flow.last_seen = clock_;
    flow.counters.packets[direction] += packets;
    flow.counters.bytes[direction] += bytes;
    evaluator_.counts[flow.rule()].add(packets, bytes);
}

void FlowStateMachine::on_withdrawn(FlowId id) {
    table_.set_offloaded(id, false);
    table_.extra(id).withdrawing = false;
}

void FlowStateMachine::age(Nanoseconds elapsed) {
    constexpr Nanoseconds round = 2 * second;
    constexpr uint64_t max_at_once = 1024;  // a few microseconds; a huge table takes longer to go round
    const bool crowded = table_.crowded();
    for (uint64_t left = std::min(table_.end() * std::min(elapsed, round) / round + 1, max_at_once);
         left != 0 && table_.end() != 0; --left) {
        if (++age_cursor_ >= table_.end()) age_cursor_ = 0;
        const Flow& flow = table_[age_cursor_];
        if (!FlowTable::is_live(flow)) continue;
        const bool is_idle =
            static_cast<uint16_t>(clock_ - flow.last_seen) > timeout_of(flow, policy_->timeouts, crowded);
        if (flow.state == FlowState::alias ? table_.target_of(age_cursor_).id != no_flow : !is_idle) continue;
        flow.has(Flow::offloaded) ? transitions_.withdraw(age_cursor_) : transitions_.end(age_cursor_);
    }
}

}  // namespace idslb
