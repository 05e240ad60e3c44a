#include "rules/rule_set.hpp"

#include <map>

#include <algorithm>

namespace idslb {

namespace {

enum class Answer : uint8_t { no, maybe, yes };

Answer matches_content(const Rule& rule, const Content& content) {
    if (rule.id == content.matched_before) return Answer::yes;
    const auto answer = [&rule](bool asked, const RuleBits& matched, bool pending) {
        return !asked || matched[rule.position] ? Answer::yes : pending ? Answer::maybe : Answer::no;
    };
    return std::min(answer(rule.reads_name, content.names, content.name_pending),
                    answer(rule.reads_payload, content.payloads, content.payload_pending));
}

bool is_on_vlan(const FlowKey& key, const std::vector<uint16_t>& vlans) {
    for (unsigned layer = 0; layer < FlowKey::max_vlans; ++layer) {
        if ((layer == 0 || key.vlan(layer) != 0) && std::ranges::count(vlans, key.vlan(layer)) != 0)
            return true;
    }
    return false;
}

RuleBits candidates(const FilterIndex* index, const PacketLayers& layers) {
    if (index == nullptr || layers.hides_a_layer()) return RuleBits().set();
    RuleBits rules;
    for (size_t i = 0; i < layers.size(); ++i) {
        // Without ports in the key, a filter reads whatever bytes are in their place.
        const FlowName& flow = layers[i].name();
        if (!layers[i].is_ip() || (flow.key.port(0) == 0 && flow.key.port(1) == 0)) return RuleBits().set();
        rules |= index->candidates(flow);
    }
    return rules;
}

}  // namespace

bool Rule::matches_headers(const PacketLayers& layers) const {
    const FlowKey& outer = layers[0].name().key;
    if (!links.empty() && std::ranges::count(links, outer.link()) == 0) return false;
    if (!vlans.empty() && !is_on_vlan(outer, vlans)) return false;

    const size_t usable =
        action == Action::bypass || action == Action::release ? layers.trusted_layers() : layers.size();
    if (reads_content() && usable < layers.size()) return false;
    if (action == Action::block && layers.hides_a_layer()) return true;
    for (size_t i = 0; i < usable; ++i) {
        const FilterInput& layer = layers[i];
        if ((!filter || filter->matches(layer)) &&
            (!addresses || (layer.is_ip() && addresses->has_either(layer.name()))))
            return true;
    }
    return false;
}

bool Rule::matches_entry(const FlowName& flow) const {
    if (flow.key.depth() != 0 && action != Action::block) return false;
    return filter ? filter->matches(FilterInput(flow)) : addresses && addresses->has_either(flow);
}

const Rule* RuleSet::find_block_on_content(uint32_t digest) const {
    const auto found = std::ranges::find_if(
        rules, [digest](const Rule& rule) { return rule.digest == digest && rule.blocks_on_content(); });
    return found != rules.end() ? &*found : nullptr;
}

void RuleSet::carry_ids_from(const RuleSet& earlier) {
    std::multimap<std::string_view, RuleId> ids;
    for (const Rule& rule : earlier.rules) ids.emplace(rule.identity, rule.id);
    for (Rule& rule : rules) {
        const auto found = ids.lower_bound(rule.identity);
        rule.id = found != ids.end() && found->first == rule.identity ? ids.extract(found).mapped() : no_rule;
    }
}

MatchResult RuleSet::match(const PacketLayers& layers, const Content& content) const {
    const Rule* order = match_orders(layers);
    return order != nullptr ? MatchResult{order} : match_rules(layers, content);
}

const Rule* RuleSet::match_orders(const PacketLayers& layers) const {
    const auto orders = std::span(rules).first(order_count);
    const auto on_filters = orders.first(order_count - address_order_ids.size());
    const auto found = std::ranges::find_if(
        on_filters, [&layers](const Rule& order) { return order.matches_headers(layers); });
    const Rule* latest = found != on_filters.end() ? &*found : nullptr;
    if (address_order_ids.empty()) return latest;

    const auto on_addresses = orders.subspan(on_filters.size());
    // A filter also matches ARP by its addresses, and a block takes what hides a layer.
    for (size_t i = 0; (!layers[0].is_ip() || layers.hides_a_layer()) && i < on_addresses.size(); ++i) {
        const Rule& order = on_addresses[i];
        if ((order.filter || (layers.hides_a_layer() && order.action == Action::block)) &&
            (latest == nullptr || order.serial > latest->serial) && order.matches_headers(layers))
            latest = &order;
    }
    AddressOrders::Entry entry{.serial = latest != nullptr ? latest->serial : 0};
    for (size_t i = 0; i < layers.size(); ++i) {
        if (layers[i].is_ip())
            address_orders.find_later(layers[i].name(), i >= layers.trusted_layers(), entry);
    }
    return entry.id == no_rule
               ? latest
               : &on_addresses[std::ranges::find(address_order_ids, entry.id) - address_order_ids.begin()];
}

MatchResult RuleSet::match_rules(const PacketLayers& layers, const Content& content) const {
    bool may_pass = false;  // by an earlier rule that is still open
    bool may_stop = false;
    const RuleBits tried = candidates(index.get(), layers);
    for (size_t at = tried._Find_first(); at < rules.size() - order_count; at = tried._Find_next(at)) {
        const Rule& rule = rules[order_count + at];
        const Answer answer = matches_content(rule, content);
        if (answer == Answer::no || !rule.matches_headers(layers)) continue;
        if (answer == Answer::maybe) {
            (rule.action == Action::block ? may_stop : may_pass) = true;
            continue;
        }
        // Giving up never earns a bypass, and never escapes a block.
        const bool blocks = rule.action == Action::block;
        if ((!may_pass && !may_stop) || (blocks && (!may_pass || content.gave_up))) return {&rule};
        break;
    }
    return {nullptr, may_pass || may_stop};
}

const Rule* RuleSet::find(RuleId id) const {
    const auto found = std::ranges::find(rules, id, &Rule::id);
    return found != rules.end() ? &*found : nullptr;
}

// As with a bypass rule, a filter is not shown what an untrusted tunnel claims to carry.
bool RuleSet::shunts(const PacketLayers& layers) const {
    if (!bypass.shunts() || !layers[layers.size() - 1].name().key.is_tcp_or_udp()) return false;
    for (size_t i = 0; shunt_filter && i < layers.trusted_layers(); ++i) {
        if (shunt_filter->matches(layers[i])) return true;
    }
    return !shunt_filter;
}

}  // namespace idslb
