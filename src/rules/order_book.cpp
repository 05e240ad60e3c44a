#include "rules/order_book.hpp"

#include <fmt/core.h>

#include <ranges>

#include "base/error.hpp"

namespace idslb {
namespace {

bool needs_filter(const Order& order) {
    return order.kind == Order::on_filter && order.addresses.empty();
}

}  // namespace

const OrderBook::Entry* OrderBook::find(const Order& order) const {
    const auto found = by_key_.find(order.key());
    return found != by_key_.end() ? &entries_.at(found->second) : nullptr;
}

void OrderBook::require_room_for(const Order& order) const {
    if (order.kind == Order::batch) return require_room_for_batch(order);
    if (find(order) != nullptr) return;
    if (order.kind == Order::allowance && allowances_.size() == Allowance::max_in_force)
        throw InputError(fmt::format(
            "{} allowances are in force already. End some with disallow, or change the signatures themselves",
            Allowance::max_in_force));
    if (needs_filter(order) && on_filters_ == max_on_filters)
        throw InputError(
            fmt::format("{} orders on more than addresses are in force already. Give only hosts "
                        "and networks, or write a [[rule]] and reload",
                        max_on_filters));
    if (by_address_.size() - in_batches_ + order.addresses.size() > max_addresses)
        throw InputError(
            fmt::format("orders can hold up to {} addresses. Use block --file, or a rule's addresses_file",
                        max_addresses));
}

bool OrderBook::is_counted_apart(const Order& order) const {
    if (order.action == Action::inspect) return false;
    return needs_filter(order) || counted_apart_.size() - on_filters_ < max_counted_apart;
}

RuleId OrderBook::add(Order order, std::optional<Filter> compiled) {
    Entry entry{std::move(order)};
    if (entry.kind == Order::on_filter) entry.addresses = addresses_of_filter(entry.filter);
    require_room_for(entry);
    const bool is_apart = is_counted_apart(entry);
    const bool uses_filter = entry.kind == Order::allowance || (entry.kind == Order::on_filter && is_apart);
    if (uses_filter && !compiled) compiled.emplace(ConfigString{entry.filter, "the order"});
    const uint64_t serial = ++last_serial_;
    if (entry.kind == Order::allowance) allowances_.emplace(serial, Allowance(entry.sid, *compiled));

    remove(entry);
    if (is_apart) {
        count_apart(entry, serial, std::move(compiled));
    } else if (entry.action != Action::inspect) {
        count_in_pool(entry, serial);
    }
    on_filters_ += needs_filter(entry) ? 1 : 0;
    if (entry.kind == Order::batch) {
        batches_.insert(serial);
        in_batches_ += entry.addresses.size();
    }
    by_key_[entry.key()] = serial;
    by_end_.emplace(entry.until, serial);
    const Entry& added = entries_[serial] = std::move(entry);
    link(added.addresses, serial);
    return added.id;
}

void OrderBook::count_apart(Entry& entry, uint64_t serial, std::optional<Filter> compiled) {
    entry.id = allot_id_();
    counted_apart_[serial] = {.id = entry.id,
                              .name = entry.kind == Order::batch ? "file " + entry.file : entry.filter,
                              .action = entry.action,
                              .cause = Cause::operator_order,
                              .filter = std::move(compiled),
                              .serial = serial};
}

void OrderBook::count_in_pool(Entry& entry, uint64_t serial) {
    Pool& pool = pools_[entry.action];
    if (pool.id == no_rule) pool.id = allot_id_();
    pool.serials.insert(serial);
    entry.id = pool.id;
}

void OrderBook::erase(uint64_t serial) {
    const Entry entry = std::move(entries_.extract(serial).mapped());
    by_key_.erase(entry.key());
    by_end_.erase({entry.until, serial});
    allowances_.erase(serial);
    if (entry.id != no_rule && counted_apart_.erase(serial) == 0) pools_[entry.action].serials.erase(serial);
    on_filters_ -= needs_filter(entry) ? 1 : 0;
    if (batches_.erase(serial) != 0) in_batches_ -= entry.addresses.size();
    unlink(entry.addresses, serial);
}

void OrderBook::link(std::span<const Prefix> addresses, uint64_t serial) {
    for (const Prefix& prefix : addresses) {
        by_address_.emplace(prefix, serial);
        index(prefix);
    }
}

void OrderBook::unlink(std::span<const Prefix> addresses, uint64_t serial) {
    for (const Prefix& prefix : addresses) {
        by_address_.erase({prefix, serial});
        index(prefix);
    }
}

void OrderBook::index(const Prefix& prefix) {
    AddressOrders::Entry latest;
    for (const auto& [same, serial] : orders_on(prefix)) {
        const Entry& entry = entries_.at(serial);
        if (is_in_force(entry.action)) latest = {serial, entry.id, entry.action == Action::block};
    }
    table_.set(prefix, latest);
}

void OrderBook::remove(const Order& order) {
    if (const auto found = by_key_.find(order.key()); found != by_key_.end()) erase(found->second);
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

std::vector<const Order*> OrderBook::allowances() const {
    std::vector<const Order*> orders;
    orders.reserve(allowances_.size());
    for (auto each = allowances_.rbegin(); each != allowances_.rend(); ++each)
        orders.push_back(&entries_.at(each->first));
    return orders;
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
    for (const auto& [serial, allowance] : allowances_) set.allowances.push_back(allowance);
    set.order_count = orders.size();
    set.rules.insert(set.rules.begin(), orders.begin(), orders.end());
}

}  // namespace idslb
