// The third of a flow's three machines: is it inspected, bypassed or blocked, and on whose word?
#pragma once

#include "flow/flow.hpp"

namespace idslb {

struct FlowVerdict {
    Action action = Action::inspect;
    Cause cause = Cause::none;
    RuleId rule = no_rule;  // the rule or timed order that counts its packets
};

// Ranks what the parties ask for. `order` is the timed order that has just matched, if any.
FlowVerdict verdict_on(const Flow& flow, const FlowExtra& extra, RuleId order, bool may_block);

}  // namespace idslb
