#pragma once

#include "rules/rule_set.hpp"
#include "packet/flow_pattern.hpp"

namespace idslb {

// A part of a [[rule]] that a NIC could apply by itself, with no regard to other rules.
struct StandingRule {
    RuleId id;
    FlowPattern pattern;  // with an IP version and TCP or UDP
    bool blocks;
    std::vector<uint8_t> links;
    bool whole = true;  // no other part of the rule had to stay in software

    bool operator==(const StandingRule&) const = default;
};

// Software applies the whole rule to whatever these leave it, fragments and ICMP errors included.
std::vector<StandingRule> standing_rules_of(const RuleSet& set);

}  // namespace idslb
