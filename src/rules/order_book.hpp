#pragma once

#include <map>
#include <ranges>
#include <set>

#include "rules/order_file.hpp"
#include "rules/rule_set.hpp"

namespace idslb {

// The orders in force. There is one for each key at most.
class OrderBook {
public:
    static constexpr size_t max_on_filters = 64;
    static constexpr size_t max_addresses = 250'000;
    static constexpr size_t max_in_batches = 1'000'000;  // besides those
    // So many orders on addresses have counters of their own. The rest share those of their action.
    static constexpr size_t max_counted_apart = 64;

    struct Entry : Order {
        RuleId id = no_rule;  // if it acts on flows
    };

    explicit OrderBook(std::function<RuleId()> allot_id) : allot_id_(std::move(allot_id)) {}

    // Takes the place of any order with the same key. Its filter is compiled here unless it is given. Throws
    // InputError past a limit, and then changes nothing.
    RuleId add(Order order, std::optional<Filter> compiled = std::nullopt);
    void remove(const std::string& filter) { remove(Order{.filter = filter}); }
    void remove(const Order& order);
    std::vector<Order> remove_due(Nanoseconds now);

    // These three return the changes to store, and throw as add() does.
    // The batch takes its addresses over from those that would end sooner, and is the first change.
    std::vector<Order> add_batch(Order batch);
    struct Removal {
        std::vector<Order> changes;
        size_t count = 0;  // of the addresses and networks that were ended or split
    };
    Removal take_out_of_batches(std::vector<Prefix> addresses);
    // The same, and ends each block that is on just one of them.
    Removal unblock_each(const std::vector<Prefix>& addresses);

    // Without it, blocks wait in the book and match nothing.
    void set_blocking(bool blocking);

    const Entry* find(const std::string& filter) const { return find(Order{.filter = filter}); }
    const Entry* find(const Order& order) const;  // by its key
    size_t weight() const { return entries_.size() + in_batches_; }
    const std::map<uint64_t, Entry>& entries() const { return entries_; }  // by serial
    std::vector<const Order*> allowances() const;                          // the latest first
    // One for each set of counters, the latest first.
    std::vector<Rule> rules() const;
    bool has_id(RuleId id) const;
    void put_before(RuleSet& set) const;

private:
    struct Pool {
        RuleId id = no_rule;
        std::set<uint64_t> serials;
    };

    void require_room_for(const Order& order) const;
    void require_room_for_batch(const Order& batch) const;
    bool is_counted_apart(const Order& order) const;
    void count_apart(Entry& entry, uint64_t serial, std::optional<Filter> compiled);
    void count_in_pool(Entry& entry, uint64_t serial);
    size_t change_batch(uint64_t serial, std::vector<Prefix> addresses, std::vector<Order>& changes);
    void erase(uint64_t serial);
    void link(std::span<const Prefix> addresses, uint64_t serial);
    void unlink(std::span<const Prefix> addresses, uint64_t serial);
    // The oldest first.
    auto orders_on(const Prefix& prefix) const {
        const auto first = by_address_.lower_bound({prefix, 0});
        auto last = first;
        while (last != by_address_.end() && last->first == prefix) ++last;
        return std::ranges::subrange(first, last);
    }
    void index(const Prefix& prefix);
    bool is_in_force(Action action) const { return blocking_ || action != Action::block; }

    std::function<RuleId()> allot_id_;
    std::map<uint64_t, Entry> entries_;
    std::map<std::string, uint64_t> by_key_;
    std::set<std::pair<Nanoseconds, uint64_t>> by_end_;
    std::set<std::pair<Prefix, uint64_t>> by_address_;
    std::map<uint64_t, Rule> counted_apart_;
    std::map<Action, Pool> pools_;
    std::map<uint64_t, Allowance> allowances_;
    std::set<uint64_t> batches_;
    size_t in_batches_ = 0;
    AddressOrders table_;
    size_t on_filters_ = 0;
    uint64_t last_serial_ = 0;
    bool blocking_ = true;
};

}  // namespace idslb
