#include "flow/state_machine.hpp"

namespace idslb {
namespace {

// The flow clock has 16 bits, and a step of it must pass every timeout without wrapping.
constexpr uint32_t max_timeout = 8 * 3600 - 1;

}  // namespace

FlowStateMachine::FlowStateMachine(std::span<std::byte> memory, uint32_t capacity, const FlowPolicy& policy,
                                   unsigned thread)
    : policy_(&policy),
      table_(memory, capacity, policy.parser.secret()),
      evaluator_(table_, transitions_, policy_, thread),
      watched_(static_cast<Watched*>(std::calloc(capacity, sizeof(Watched))), std::free) {
    if (watched_ == nullptr) throw std::bad_alloc();
    set_policy(policy);
}

void FlowStateMachine::set_policy(const FlowPolicy& policy) {
    policy_ = &policy;
    if (policy.shares_link() && !shares_link_) ++watch_round_;
    shares_link_ = policy.shares_link();
    transitions_.may_block = policy.ips();
    transitions_.tracks_vlans = policy.parser.tracks_vlans();
    transitions_.blocks_on_content.fill(0);
    for (const Rule& rule : policy.rules.rules) {
        if (rule.blocks_on_content()) transitions_.blocks_on_content[rule.id] = rule.digest;
    }
    evaluator_.note_new_policy();
}

void FlowStateMachine::set_time(Nanoseconds now, Nanoseconds traffic_time) {
    const uint64_t seconds = traffic_time / second;
    clock_ += static_cast<uint16_t>(std::min<uint64_t>(seconds - last_second_, max_timeout + 1));
    last_second_ = seconds;
    now_ = now;
}

bool FlowStateMachine::on_command(FlowId id, Action action, RuleId order) {
    const Flow& flow = table_[id];
    FlowExtra& extra = table_.extra(id);
    if (flow.state == FlowState::alias) return false;
    // A bypass lifts no block, and must not wait behind one to act later.
    if (action == Action::bypass && flow.state == FlowState::blocked && flow.cause != Cause::operator_order)
        return false;
    if (action == Action::bypass && extra.by_command == Action::block) return false;

    if (order != no_rule) {
        extra.by_order = action;
        return transitions_.resolve(id, order);
    }
    if (action == Action::release) return transitions_.release(id);
    extra.by_command = action;
    // The latest word of the operator's counts.
    if (extra.by_order == Action::release) extra.by_order = Action::inspect;
    return transitions_.resolve(id);
}

bool FlowStateMachine::free_if_allowed(FlowId id) {
    if (!table_.extra(id).had_drop) return false;
    const auto applies = [this, id](const Allowance& allowance) {
        return allowance.sid() == table_.dropped_by(id) && allowance.covers(table_.name(id));
    };
    return std::ranges::any_of(policy_->rules.allowances, applies) && transitions_.take_back_drops(id);
}

void FlowStateMachine::on_rules_removed(FlowId id, const RuleIdSet& removed) {
    FlowExtra& extra = table_.extra(id);
    if (removed[extra.rule]) extra.rule = no_rule;
}

void FlowStateMachine::on_new_rules(FlowId id) {
    table_[id].rules_stale = true;
    transitions_.withdraw(id);
}

void FlowStateMachine::on_nic_counts(FlowId id, unsigned direction, uint64_t packets, uint64_t bytes,
                                     Nanoseconds time) {
    Flow& flow = table_[id];
    flow.last_seen = clock_;
    flow.count(direction, bytes, packets);
    if (packets != 0) flow.counters.last_time_ns = time;
    evaluator_.counts[flow.rule()].add(packets, bytes);
}

void FlowStateMachine::on_withdrawn(FlowId id) {
    table_.set_offloaded(id, false);
    table_.extra(id).withdrawing = false;
}

// The idle seconds after which Suricata alone would forget its verdict on this flow, or 0 if that does not
// end it here.
uint32_t FlowStateMachine::worker_timeout_of(FlowId id) const {
    const Flow& flow = table_[id];
    if (!flow.ends_with_workers_flow()) return 0;
    if (table_.extra(id).by_command != Action::inspect) return 0;
    const idslb_flow_timeouts& timeouts = policy_->worker_timeouts;
    if (flow.state == FlowState::bypassed) return timeouts.udp_bypassed;
    if (!flow.key.is_tcp())
        return flow.connection.is_answered() ? timeouts.udp_answered : timeouts.udp_unanswered;
    if (!flow.connection.is_established()) return timeouts.tcp_half_open;
    return flow.connection.state() == Connection::closed ? timeouts.tcp_closed : timeouts.tcp_established;
}

// Ageing is seconds late, which would be enough for a sender with a fixed period to keep a verdict alive.
bool FlowStateMachine::has_lapsed(const PacketEvent& packet, FlowId id) const {
    const Flow& flow = table_[id];
    // The NIC may have had packets that it has yet to report.
    if (!flow.is_exempt() || flow.offloaded) return false;
    const uint32_t timeout = worker_timeout_of(id);
    return timeout != 0 && packet.time >= flow.counters.last_time_ns + timeout * second;
}

uint16_t FlowStateMachine::timeout_of(FlowId id, bool crowded) const {
    if (const uint32_t timeout = worker_timeout_of(id); timeout != 0)
        return static_cast<uint16_t>(std::min(timeout, max_timeout));
    const Flow& flow = table_[id];
    const FlowTimeouts& timeouts = policy_->timeouts;
    if (!flow.connection.is_established()) return timeouts.opening;
    const uint16_t usual = flow.key.is_tcp() ? timeouts.tcp : timeouts.other;
    if (flow.state == FlowState::blocked) return usual;
    // Anyone can forge a RST, so it shortens an entry's life only when the table needs the room.
    const bool closed = flow.connection.state() == Connection::closed ||
                        (crowded && flow.connection.state() == Connection::reset);
    return closed ? std::min(timeouts.closed, usual) : usual;
}

// No flow has a shorter one.
uint32_t FlowStateMachine::shortest_timeout() const {
    const FlowTimeouts& ours = policy_->timeouts;
    const idslb_flow_timeouts& theirs = policy_->worker_timeouts;
    uint32_t shortest = std::min({ours.tcp, ours.other, ours.opening, ours.closed});
    for (const uint32_t timeout : {theirs.tcp_half_open, theirs.tcp_established, theirs.tcp_closed,
                                   theirs.udp_unanswered, theirs.udp_answered, theirs.udp_bypassed}) {
        if (timeout != 0) shortest = std::min(shortest, timeout);
    }
    return std::min(shortest, max_timeout);
}

bool FlowStateMachine::has_expired(FlowId id, uint32_t shortest, bool crowded) const {
    const Flow& flow = table_[id];
    // An alias lasts as long as the flow that it leads to.
    if (flow.state == FlowState::alias) return table_.target_of(id).id == no_flow;
    const auto idle = static_cast<uint16_t>(clock_ - flow.last_seen);
    // Finding its own timeout can miss the cache, which a busy flow is spared.
    return idle > shortest && idle > timeout_of(id, crowded);
}

void FlowStateMachine::age(Nanoseconds elapsed) {
    constexpr Nanoseconds round = 2 * second;
    constexpr uint64_t max_at_once = 1024;  // a few microseconds; a huge table takes longer to go round
    const bool crowded = table_.crowded();
    const uint32_t shortest = shortest_timeout();
    for (uint64_t left = std::min(table_.end() * std::min(elapsed, round) / round + 1, max_at_once);
         left != 0 && table_.end() != 0; --left) {
        if (++age_cursor_ >= table_.end()) age_cursor_ = 0;
        const Flow& flow = table_[age_cursor_];
        if (!FlowTable::is_live(flow) || !has_expired(age_cursor_, shortest, crowded)) continue;
        // An entry cannot end while the NIC knows its id. The next round finds it withdrawn.
        if (flow.offloaded) {
            transitions_.withdraw(age_cursor_);
        } else {
            transitions_.end(age_cursor_);
        }
    }
}

}  // namespace idslb
