#pragma once

#include <functional>

#include "packet/outcome.hpp"
#include "rules/address_orders.hpp"
#include "rules/address_set.hpp"
#include "rules/allowance.hpp"
#include "rules/filter_index.hpp"
#include "rules/packet_layers.hpp"
#include "rules/patterns.hpp"
#include "rules/rule_id.hpp"

namespace idslb {

class ListReader;
struct Settings;

// A [[rule]], or an order of the operator's that has a time limit.
struct Rule {
    RuleId id = no_rule;
    std::string name{};
    std::string
        identity{};  // what stays the same across a reload: the name that it was given, or its conditions
    uint32_t digest = 0;  // of the identity, for stored verdicts; never 0 for a [[rule]]
    Action action = Action::inspect;
    Cause cause = Cause::rule;
    std::optional<Filter> filter{};
    std::vector<uint8_t> links{};
    std::vector<uint16_t> vlans{};
    std::shared_ptr<const AddressSet> addresses{};
    bool is_unenforced = false;  // a block outside ips, whose flows are inspected and counted
    bool reads_name = false;
    bool reads_payload = false;
    uint16_t position = 0;
    uint64_t serial = 0;  // of an order: a later one outranks it

    Action written_action() const { return is_unenforced ? Action::block : action; }
    bool reads_content() const { return reads_name || reads_payload; }
    bool blocks_on_content() const { return action == Action::block && reads_content(); }
    bool matches_headers(const PacketLayers& layers) const;
    // For an operator's command. A flow's entry has only the innermost addresses, which suffice for a block.
    bool matches_entry(const FlowName& flow) const;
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
    // Reads the list files. Throws InputError with the file and line; may take many seconds.
    // `threads` may scan at once. Rules get ids from 1 up. With `caches`, long lists of
    // names are kept in state_dir once they are compiled.
    static RuleSet compile(const Settings& settings, ListReader& lists, unsigned threads,
                           bool caches = false);
    static RuleSet compile(const Settings& settings, unsigned threads);
    // Throws what compile() would, without the slow work on the names.
    static void check(const Settings& settings, ListReader& lists);

    // Gives each rule the id that it had in `earlier`, and the others no_rule.
    void carry_ids_from(const RuleSet& earlier);

    // Each gives the first that matches: of all, of the timed orders, or of the rules.
    MatchResult match(const PacketLayers& layers, const Content& content) const;
    const Rule* match_orders(const PacketLayers& layers) const;
    MatchResult match_rules(const PacketLayers& layers, const Content& content) const;
    const Rule* find(RuleId id) const;
    const Rule* find_block_on_content(uint32_t digest) const;
    bool shunts(const PacketLayers& layers) const;
    bool is_empty() const { return rules.empty() && !bypass.shunts(); }

    std::vector<Rule> rules;  // orders on filters, the latest first; then those on addresses; then the rest
    size_t order_count = 0;
    std::vector<RuleId> address_order_ids;  // in the same order
    AddressOrders address_orders;
    std::vector<Allowance> allowances;
    std::shared_ptr<const FilterIndex> index;  // of the rules after the orders; null if they are few
    std::shared_ptr<const Patterns> names;
    std::shared_ptr<const Patterns> payloads;
    BypassSettings bypass;
    std::optional<Filter> shunt_filter;
    // By the position of their rules, and only if the kernel is to have them too.
    std::vector<std::shared_ptr<const std::vector<Prefix>>> address_lists;
    std::vector<std::string> warnings;
};

}  // namespace idslb
