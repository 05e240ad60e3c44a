#pragma once

#include <map>
#include <set>

#include "rules/order_file.hpp"
#include "rules/rule_set.hpp"

namespace idslb {

// The timed orders in force. There is one for each filter at most.
class OrderBook {
public:
    static constexpr size_t max_on_filters = 64;
    static constexpr size_t max_addresses = 250'000;
    // So many orders on addresses have counters of their own. The rest share those of their action.
    static constexpr size_t max_counted_apart = 64;

    struct Entry : Order {
        std::vector<Prefix> addresses{};  // if they are all that it asks about
        RuleId id = no_rule;
    };

    explicit OrderBook(std::function<RuleId()> allot_id) : allot_id_(std::move(allot_id)) {}

    // Takes the place of any order on the same filter, which is compiled here unless it is given. Throws
    // InputError past a limit, and then changes nothing.
    RuleId add(Order order, std::optional<Filter> compiled = std::nullopt);
    void remove(const std::string& filter);
    std::vector<Order> remove_due(Nanoseconds now);
    // Without it, blocks wait in the book and match nothing.
    void set_blocking(bool blocking);

    const Entry* find(const std::string& filter) const;
    const std::map<uint64_t, Entry>& entries() const { return entries_; }  // by serial
    // One for each set of counters, the latest first.
    std::vector<Rule> rules() const;
    bool has_id(RuleId id) const;
    void put_before(RuleSet& set) const;

private:
    struct Pool {
        RuleId id = no_rule;
        std::set<uint64_t> serials;
    };

    void erase(uint64_t serial);
    void index(const Prefix& prefix);
    bool is_in_force(Action action) const { return blocking_ || action != Action::block; }

    std::function<RuleId()> allot_id_;
    std::map<uint64_t, Entry> entries_;
    std::map<std::string, uint64_t> by_key_;
    std::set<std::pair<Nanoseconds, uint64_t>> by_end_;
    std::set<std::pair<Prefix, uint64_t>> by_address_;
    std::map<uint64_t, Rule> counted_apart_;
    std::map<Action, Pool> pools_;
    AddressOrders table_;
    size_t on_filters_ = 0;
    uint64_t last_serial_ = 0;
    bool blocking_ = true;
};

}  // namespace idslb
