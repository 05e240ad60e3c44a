#include "wire/kernel_rules.hpp"

#include <fmt/ranges.h>

#include <ranges>

#include "rules/filter.hpp"
#include "rules/simple_filter.hpp"

namespace idslb {
namespace {

constexpr const char* filter_problem = "has a filter with more than hosts, networks, ports, tcp and udp";

KernelRule::Verdict verdict_for(Action action) {
    if (action == Action::block) return KernelRule::drop;
    return action == Action::release ? KernelRule::release : KernelRule::exempt;
}

template <typename Number>
bool share_one(const std::vector<Number>& ours, const std::vector<Number>& theirs) {
    return ours.empty() || theirs.empty() || std::ranges::find_first_of(ours, theirs) != ours.end();
}

bool may_overlap(const KernelRule& one, const KernelRule& other) {
    const auto meets_other = [&other](const FlowPattern& ours) {
        return std::ranges::any_of(other.patterns, [&ours](const FlowPattern& theirs) {
            return ours.intersect(theirs).has_value();
        });
    };
    return share_one(one.links, other.links) && share_one(one.vlans, other.vlans) &&
           std::ranges::any_of(one.patterns, meets_other);
}

// Takes the rules in the order of their rank.
class RuleListing {
public:
    // `problem` says what the kernel cannot test. `rule` then has only the other conditions.
    void add(KernelRule rule, const std::string& title, const std::string& problem = "") {
        const bool blocks = rule.verdict == KernelRule::drop;
        if (blocks && !problem.empty())
            return result.unkept.push_back(fmt::format("{} does not block, because it {}", title, problem));
        const auto wider = std::ranges::find_if(
            widened_, [&](const Widened& each) { return may_overlap(result.rules[each.index], rule); });
        if (blocks && wider != widened_.end()) {
            result.unkept.push_back(fmt::format("{} does not block what {} might exempt, because that {}",
                                                title, wider->title, wider->problem));
        }
        if (!problem.empty()) widened_.push_back({result.rules.size(), title, problem});
        if (!problem.empty() && rule.verdict == KernelRule::release)
            result.unkept.push_back(fmt::format("{} frees more connections, because it {}", title, problem));
        result.rules.push_back(std::move(rule));
    }

    KernelRules result;

private:
    // An exemption that covers more in the kernel than in the appliance.
    struct Widened {
        size_t index;
        std::string title;
        std::string problem;
    };
    std::vector<Widened> widened_;
};

// Returns the problem, if there is one.
std::string take_filter(KernelRule& rule, const std::string& filter) {
    if (auto patterns = patterns_of_filter(filter)) {
        rule.patterns = std::move(*patterns);
        return "";
    }
    const std::vector<Prefix> addresses = addresses_of_filter(filter);
    if (addresses.empty() || !rule.addresses_key.empty()) return filter_problem;
    rule.addresses_key = "filter " + filter;
    for (const Prefix& prefix : addresses) rule.timed.push_back({prefix});
    return "";
}

struct OrderRule {
    KernelRule rule;
    std::string title;
    std::string problem{};
};

// The oldest first.
std::vector<OrderRule> rules_of_orders(std::span<const Order* const> orders) {
    std::vector<OrderRule> rules;
    for (const Order* order : orders) {
        if (order->action == Action::inspect) continue;
        const KernelRule::Verdict verdict = verdict_for(order->action);
        const std::vector<Prefix> of_filter =
            order->addresses.empty() ? addresses_of_filter(order->filter) : std::vector<Prefix>();
        const std::vector<Prefix>& addresses = of_filter.empty() ? order->addresses : of_filter;
        const bool is_on_addresses = order->kind == Order::batch || !addresses.empty();
        const bool joins_last = is_on_addresses && !rules.empty() && rules.back().rule.verdict == verdict &&
                                !rules.back().rule.addresses_key.empty();
        if (!joins_last) rules.push_back({{.verdict = verdict}, "the order to " + order->in_words()});
        KernelRule& rule = rules.back().rule;
        if (is_on_addresses) {
            rule.addresses_key = "orders";
            for (const Prefix& prefix : addresses) rule.timed.push_back({prefix, order->until});
        } else {
            rule.until = order->until;
            rules.back().problem = take_filter(rule, order->filter);
        }
    }
    return rules;
}

// Each rule costs every packet some lookups. So past the limit, the oldest share one rule for each verdict,
// and their exemptions outrank their blocks. Returns false if there was no need.
bool merge_oldest(std::vector<OrderRule>& rules) {
    const auto is_on_addresses = [](const OrderRule& each) { return !each.rule.addresses_key.empty(); };
    auto count = static_cast<size_t>(std::ranges::count_if(rules, is_on_addresses));
    if (count <= KernelRules::max_address_rules) return false;
    std::vector<OrderRule> merged;
    for (const auto verdict : {KernelRule::drop, KernelRule::exempt, KernelRule::release})
        merged.push_back({{.verdict = verdict, .addresses_key = "orders"}, "an old order"});
    std::vector<OrderRule> on_filters;
    auto next = rules.begin();
    for (; count + merged.size() > KernelRules::max_address_rules; ++next) {
        if (!is_on_addresses(*next)) {
            on_filters.push_back(std::move(*next));
            continue;
        }
        std::ranges::copy(next->rule.timed, std::back_inserter(merged[next->rule.verdict].rule.timed));
        --count;
    }
    std::ranges::move(on_filters, std::back_inserter(merged));
    std::ranges::stable_sort(merged, {}, [](const OrderRule& each) { return each.rule.verdict; });
    std::move(next, rules.end(), std::back_inserter(merged));
    rules = std::move(merged);
    return true;
}

void add_orders(RuleListing& listing, std::span<const Order* const> orders) {
    for (const Order* order : orders) {
        if (order->kind == Order::enforce_off)
            listing.add({.verdict = KernelRule::release, .from = order->from, .until = order->until}, "");
    }
    std::vector<OrderRule> rules = rules_of_orders(orders);
    if (merge_oldest(rules)) {
        listing.result.unkept.emplace_back(
            "the oldest block orders give way to any old bypass or release, because so many orders "
            "alternate");
    }
    // They count from the oldest, so that a new order leaves the keys of the others as they are.
    std::array<unsigned, 3> counts{};
    for (OrderRule& each : rules) {
        const auto verdict = static_cast<size_t>(each.rule.verdict);
        if (!each.rule.addresses_key.empty())
            each.rule.addresses_key = fmt::format("orders {} {}", verdict, counts.at(verdict)++);
    }
    for (OrderRule& each : rules | std::views::reverse)
        listing.add(std::move(each.rule), each.title, each.problem);
}

void add_configured(RuleListing& listing, const RuleSettings& given, const AddressList& list) {
    KernelRule rule{.verdict = verdict_for(given.action), .links = given.links, .vlans = given.vlans};
    if (given.addresses_file) {
        rule.addresses_key = fmt::format("file {:?} {}", given.addresses_file.text, given.list_fields);
        rule.list = list;
    }
    std::string problem = take_filter(rule, given.filter.text);
    if (!given.payload.empty()) problem = "reads payloads";
    if (given.server_names_file || !given.server_names.empty()) problem = "reads server names";
    listing.add(std::move(rule), fmt::format("rule \"{}\" ({})", given.name, given.origin), problem);
}

}  // namespace

KernelRules kernel_rules_of(const Settings& settings, std::span<const AddressList> lists,
                            std::span<const Order* const> orders) {
    if (settings.mode != Mode::ips) return {.rules = {{.verdict = KernelRule::release}}};
    RuleListing listing;
    listing.result.passes_bfd = settings.failure.forwards(Keepalive::bfd);
    add_orders(listing, orders);
    // An exemption with no block after it changes nothing, and its list would only take room.
    size_t count = settings.rules.size();
    while (count != 0 && settings.rules[count - 1].action != Action::block) --count;
    for (size_t i = 0; i < count; ++i)
        add_configured(listing, settings.rules[i], i < lists.size() ? lists[i] : nullptr);
    return std::move(listing.result);
}

}  // namespace idslb
