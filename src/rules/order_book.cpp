#include "rules/order_book.hpp"

#include <fmt/core.h>

#include <ranges>

#include "base/error.hpp"

namespace idslb {

const OrderBook::Entry* OrderBook::find(const std::string& filter) const {
    const auto found = by_key_.find(key_of_filter(filter));
    return found != by_key_.end() ? &entries_.at(found->second) : nullptr;
}

RuleId OrderBook::add(Order order, std::optional<Filter> compiled) {
    Entry entry{std::move(order)};
    entry.addresses = addresses_of_filter(entry.filter);
    const bool is_on_filter = entry.addresses.empty();
    const bool replaces = find(entry.filter) != nullptr;
    if (!replaces && is_on_filter && on_filters_ == max_on_filters)
        throw InputError(
            fmt::format("{} orders on more than addresses are in force already. Give only hosts "
                        "and networks, or write a [[rule]] and reload",
                        max_on_filters));
    if (!replaces && by_address_.size() + entry.addresses.size() > max_addresses)
        throw InputError(
            fmt::format("orders can hold up to {} addresses. Put them in a rule's addresses_file, and reload",
                        max_addresses));
    const bool is_apart = is_on_filter || counted_apart_.size() - on_filters_ < max_counted_apart;
    if (is_apart && !compiled) compiled.emplace(ConfigString{entry.filter, "the order"});

    remove(entry.filter);
    const uint64_t serial = ++last_serial_;
    if (is_apart) {
        entry.id = allot_id_();
        counted_apart_[serial] = {.id = entry.id,
                                  .name = entry.filter,
                                  .action = entry.action,
                                  .cause = Cause::operator_order,
                                  .filter = std::move(compiled),
                                  .serial = serial};
    } else {
        Pool& pool = pools_[entry.action];
        if (pool.id == no_rule) pool.id = allot_id_();
        pool.serials.insert(serial);
        entry.id = pool.id;
    }
    on_filters_ += is_on_filter ? 1 : 0;
    by_key_[key_of_filter(entry.filter)] = serial;
    by_end_.emplace(entry.until, serial);
    const Entry& added = entries_[serial] = std::move(entry);
    for (const Prefix& prefix : added.addresses) {
        by_address_.emplace(prefix, serial);
        index(prefix);
    }
    return added.id;
}

void OrderBook::erase(uint64_t serial) {
    const Entry entry = std::move(entries_.extract(serial).mapped());
    by_key_.erase(key_of_filter(entry.filter));
    by_end_.erase({entry.until, serial});
    if (counted_apart_.erase(serial) == 0) pools_[entry.action].serials.erase(serial);
    on_filters_ -= entry.addresses.empty() ? 1 : 0;
    for (const Prefix& prefix : entry.addresses) {
        by_address_.erase({prefix, serial});
        index(prefix);
    }
}

void OrderBook::index(const Prefix& prefix) {
    AddressOrders::Entry latest;
    for (auto each = by_address_.lower_bound({prefix, 0}); each != by_address_.end() && each->first == prefix;
         ++each) {
        const Entry& entry = entries_.at(each->second);
        if (is_in_force(entry.action)) latest = {each->second, entry.id, entry.action == Action::block};
    }
    table_.set(prefix, latest);
}

void OrderBook::remove(const std::string& filter) {
    if (const auto found = by_key_.find(key_of_filter(filter)); found != by_key_.end()) erase(found->second);
}

// A slice at a time, because a whole feed of addresses can run out at once.
std::vector<Order> OrderBook::remove_due(Nanoseconds now) {
    constexpr size_t max_at_once = 10'000;
    std::vector<Order> due;
    while (!by_end_.empty() && by_end_.begin()->first <= now && due.size() < max_at_once) {
        due.push_back(static_cast<const Order&>(entries_.at(by_end_.begin()->second)));
        erase(by_end_.begin()->second);
    }
    return due;
}

void OrderBook::set_blocking(bool blocking) {
    if (std::exchange(blocking_, blocking) == blocking) return;
    for (const auto& [prefix, serial] : by_address_) index(prefix);
}

std::vector<Rule> OrderBook::rules() const {
    std::vector<Rule> rules;
    rules.reserve(counted_apart_.size() + pools_.size());
    for (const auto& [serial, rule] : counted_apart_) rules.push_back(rule);
    for (const auto& [action, pool] : pools_) {
        if (pool.serials.empty()) continue;
        rules.push_back({.id = pool.id,
                         .name = "(further addresses)",
                         .action = action,
                         .cause = Cause::operator_order,
                         .serial = *pool.serials.rbegin()});
    }
    std::ranges::sort(rules, std::greater(), &Rule::serial);
    return rules;
}

bool OrderBook::has_id(RuleId id) const {
    return std::ranges::any_of(counted_apart_, [id](const auto& each) { return each.second.id == id; }) ||
           std::ranges::any_of(pools_, [id](const auto& each) { return each.second.id == id; });
}

void OrderBook::put_before(RuleSet& set) const {
    std::vector<Rule> orders = rules();
    std::erase_if(orders, [this](const Rule& rule) { return !is_in_force(rule.action); });
    const auto on_addresses = std::ranges::stable_partition(
        orders, [this](const Rule& rule) { return entries_.at(rule.serial).addresses.empty(); });
    for (const Rule& rule : on_addresses) set.address_order_ids.push_back(rule.id);
    set.address_orders = table_;
    set.order_count = orders.size();
    set.rules.insert(set.rules.begin(), orders.begin(), orders.end());
}

}  // namespace idslb
