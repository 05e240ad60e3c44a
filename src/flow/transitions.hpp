#pragma once

#include "flow/events.hpp"
#include "flow/flow_table.hpp"
#include "flow/policy.hpp"

namespace idslb {

// Changes of state, and the precedence between those who ask for them. A part of FlowStateMachine.
class Transitions {
public:
    Transitions(FlowTable& table, FlowHost& host) : table_(table), host_(host) {}

    static bool is_allowed(FlowState from, FlowState to);

    // Call after changing what a party asks for. `order` is the timed order that has just matched.
    // Returns whether the state changed.
    bool resolve(FlowId id, const FlowPolicy& policy, RuleId order = no_rule);

    // Takes back the blocks and bypasses of commands and of the worker. Returns whether that freed the flow.
    bool release(FlowId id, const FlowPolicy& policy);
    // Moves a freed flow to a new entry, and leaves the old one for its worker to read a last time.
    FlowId end_claim(FlowId old);

    void orphan(FlowId id, Cause cause) { enter(id, FlowState::orphaned, cause); }
    void pick_up(FlowId id, uint8_t slot);
    void place(FlowId id, uint8_t slot);
    void let_go(FlowId id) { exempt(id, FlowState::bypassed, Cause::operator_order, no_rule); }
    void make_alias(FlowId id, FlowId of);
    // From now on the flow's counters hold what its worker did not see.
    void claim(FlowId id, uint32_t sequence);
    void withdraw(FlowId id);
    void end(FlowId id);

private:
    void enter(FlowId id, FlowState state, Cause cause, RuleId rule = no_rule);
    void exempt(FlowId id, FlowState state, Cause cause, RuleId rule);
    void set_free(FlowId id);
    void return_to_inspection(FlowId id, const FlowPolicy& policy);

    FlowTable& table_;
    FlowHost& host_;
};

}  // namespace idslb
