#pragma once

#include "datapath/flows/offload_link.hpp"

namespace idslb {

// Moves flows into and out of the states that keep them from Suricata.
class Exempter {
public:
    Exempter(RxContext& context, OffloadLink& offload) : context_(context), offload_(offload) {}

    // `state` is bypassed or blocked. Each returns whether anything changed.
    bool exempt(FlowId id, FlowState state, Cause cause, RuleId rule = no_rule);
    // Back to inspection where Suricata can still follow the flow; otherwise it is bypassed.
    bool lift(FlowId id);
    // The operator's word: lifts, and overrides later blocks.
    bool release(FlowId id);

    // From now on the flow's counters hold what its worker did not see.
    void claim(FlowId id, uint32_t sequence);
    // Acts on a verdict's flags, for a flow that is still in the table.
    void obey(const InFlight& held, const idslb_verdict& verdict);

private:
    RxContext& context_;
    OffloadLink& offload_;
};

}  // namespace idslb
