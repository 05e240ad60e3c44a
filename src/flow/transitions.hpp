#pragma once

#include "flow/events.hpp"
#include "flow/flow_table.hpp"
#include "flow/verdict.hpp"

namespace idslb {

// Steps a flow's three machines, and derives its state from them. A part of FlowStateMachine.
class Transitions {
public:
    explicit Transitions(FlowTable& table);

    void follow_connection(FlowId id, unsigned end, Connection::Segment segment, unsigned side);
    void set_client(FlowId id, unsigned end) { table_[id].connection.set_client(end); }

    // `cause` is for the state that follows.
    void follow_coverage(FlowId id, Coverage::Event event, Cause cause = Cause::none);
    void set_unread(FlowId id, idslb_unread reason) { table_[id].coverage.set_unread(reason); }
    void set_predates_ips(FlowId id, bool predates) { table_[id].coverage.set_predates_ips(predates); }
    void place(FlowId id, uint8_t slot, uint16_t generation);

    // Call after changing what a party asks for. `order` is the timed order that has just matched.
    // Returns whether the state changed.
    bool resolve(FlowId id, RuleId order = no_rule);
    // Takes back the blocks and bypasses of commands and of the worker. Returns whether that freed the flow.
    bool release(FlowId id);
    // The same for the worker's drops alone.
    bool take_back_drops(FlowId id);

    // Its worker has let go, and from now on its counters hold what that did not see. Call resolve() next.
    void claim(FlowId id, uint32_t sequence);
    // Moves a freed flow to a new entry, and leaves the old one for its worker to read a last time.
    FlowId end_claim(FlowId old);

    // Tells the table's feed what a restart must not forget. resolve() does that by itself.
    void store_verdict(FlowId id);

    void make_alias(FlowId id, FlowId of);
    void withdraw(FlowId id);
    void end(FlowId id);
    // The same, while packets of it may be in flight and its ports are used again.
    void end_for_reuse(FlowId id);

    std::vector<FlowEffect> effects;
    FlowSteps* trace = nullptr;
    bool may_block = false;
    bool tracks_vlans = true;
    std::array<uint32_t, first_order_id> blocks_on_content{};  // by id, the digests of such rules

private:
    void step_coverage(FlowId id, Coverage::Event event);
    void enter(FlowId id, FlowState state, Cause cause, RuleId rule = no_rule);
    void exempt(FlowId id, const FlowVerdict& verdict);
    void return_to_inspection(FlowId id);

    FlowTable& table_;
};

}  // namespace idslb
