#pragma once

#include <functional>

#include "packet/outcome.hpp"
#include "rules/packet_layers.hpp"
#include "rules/patterns.hpp"

namespace idslb {

struct Settings;

// Names a rule in flow entries and counters. It stays the same across a reload.
using RuleId = uint16_t;
inline constexpr RuleId no_rule = 0;
inline constexpr size_t rule_ids = 512;

// Whether either of a flow's addresses is listed.
using AddressTest = std::function<bool(const FlowName&)>;

// A [[rule]], or an order of the operator's that has a time limit.
struct Rule {
    RuleId id = no_rule;
    std::string name{};
    Action action = Action::inspect;
    Cause cause = Cause::rule;
    std::optional<Filter> filter{};
    std::vector<uint8_t> links{};
    std::vector<uint16_t> vlans{};
    AddressTest addresses{};
    bool reads_name = false;
    bool reads_payload = false;
    uint16_t position = 0;

    bool reads_content() const { return reads_name || reads_payload; }
    bool matches_headers(const PacketLayers& layers) const;
};

// What a flow's first bytes have shown so far.
struct Content {
    bool name_pending = false;
    bool payload_pending = false;
    bool gave_up = false;  // on what was pending
    RuleBits names{};
    RuleBits payloads{};
    RuleId matched_before = no_rule;  // stands in for bytes that are long gone

    static Content unread() { return {.name_pending = true, .payload_pending = true}; }
};

struct MatchResult {
    const Rule* rule = nullptr;
    bool pending = false;  // on more content

    Action action() const { return rule != nullptr ? rule->action : Action::inspect; }
};

// All that says which flows skip inspection, compiled. Cheap to copy.
struct RuleSet {
    using MakeAddressTest = std::function<AddressTest(const std::vector<Prefix>&)>;

    // Reads the list files. Throws InputError with the file and line; may take many seconds.
    // `threads` may scan at once. Rules get ids from 1 up.
    static RuleSet compile(const Settings& settings, unsigned threads, const MakeAddressTest& make_test);

    // The first rule that matches.
    MatchResult match(const PacketLayers& layers, const Content& content) const;
    const Rule* find(RuleId id) const;
    bool shunts(const PacketLayers& layers) const;
    bool is_empty() const { return rules.empty() && !bypass.shunts(); }

    std::vector<Rule> rules;  // orders first
    std::shared_ptr<const Patterns> names;
    std::shared_ptr<const Patterns> payloads;
    BypassSettings bypass;
    std::optional<Filter> shunt_filter;
    std::vector<std::string> warnings;
};

}  // namespace idslb
