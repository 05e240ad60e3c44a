#pragma once

#include "packet/flow_pattern.hpp"
#include "rules/rule_set.hpp"

namespace idslb {

// A part of a [[rule]] that a NIC could apply by itself, with no regard to other rules.
struct StaticNicRule {
    RuleId id;
    FlowPattern pattern;  // with an IP version and TCP or UDP
    bool blocks;
    std::vector<uint8_t> links;
    bool whole = true;  // no other part of the rule had to stay in software

    bool operator==(const StaticNicRule&) const = default;
};

// Software applies the whole rule to whatever these leave it, fragments and ICMP errors included.
std::vector<StaticNicRule> static_nic_rules_of(const RuleSet& set);

}  // namespace idslb
