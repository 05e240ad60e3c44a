#include "rules/static_nic_rules.hpp"

#include <algorithm>

#include "rules/simple_filter.hpp"

namespace idslb {

namespace {

constexpr size_t max_static_rules = 1024;

struct Earlier {
    const Rule* rule;
    std::optional<std::vector<FlowPattern>> patterns;  // at least all that it matches
};

// An earlier rule could match inside a UDP tunnel, where the NIC does not look. TCP carries none.
bool could_overrule(const Earlier& earlier, const Rule& rule, const FlowPattern& pattern) {
    if (earlier.rule->action == rule.action) return false;
    return !earlier.patterns || pattern.protocol != IPPROTO_TCP ||
           std::ranges::any_of(*earlier.patterns, [&](const FlowPattern& other) {
               return other.intersect(pattern).has_value();
           });
}

std::vector<FlowPattern> by_transport(const std::vector<FlowPattern>& patterns) {
    std::vector<FlowPattern> parts;
    for (const FlowPattern& pattern : patterns) {
        for (const bool ipv6 : {false, true}) {
            for (const uint8_t protocol : {IPPROTO_TCP, IPPROTO_UDP}) {
                if (const auto part = pattern.intersect({.protocol = protocol, .ipv6 = ipv6}))
                    parts.push_back(*part);
            }
        }
    }
    return parts;
}

}  // namespace

std::vector<StaticNicRule> static_nic_rules_of(const RuleSet& set) {
    std::vector<StaticNicRule> static_rules;
    std::vector<Earlier> earlier;
    for (const Rule& rule : set.rules) {
        const auto patterns = patterns_of_filter(rule.filter ? rule.filter->text() : "");
        const bool simple = patterns && rule.cause == Cause::rule && rule.action != Action::inspect &&
                            rule.vlans.empty() && !rule.addresses && !rule.reads_content();
        std::vector<FlowPattern> parts = simple ? by_transport(*patterns) : std::vector<FlowPattern>();
        const size_t overruled = std::erase_if(parts, [&](const FlowPattern& part) {
            return std::ranges::any_of(earlier,
                                       [&](const Earlier& each) { return could_overrule(each, rule, part); });
        });
        if (static_rules.size() + parts.size() > max_static_rules) parts.clear();
        for (const FlowPattern& part : parts)
            static_rules.push_back({rule.id, part, rule.action == Action::block, rule.links, overruled == 0});
        earlier.push_back({&rule, patterns});
    }
    return static_rules;
}

}  // namespace idslb
