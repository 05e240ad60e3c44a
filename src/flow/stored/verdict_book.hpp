#pragma once

#include <functional>
#include <memory>

#include "flow/stored/earlier_verdicts.hpp"
#include "flow/stored/verdict_feed.hpp"
#include "rules/rule_set.hpp"

namespace idslb {

// All stored verdicts, on the control thread: those of the cores' flows, and those of the run before.
class VerdictBook {
public:
    // Whether a flow's packets must be dropped while nothing can inspect them.
    struct Stop {
        FlowName name;  // a lasting one
        bool is_stopped;

        bool operator==(const Stop&) const = default;
    };
    struct Changes {
        std::vector<StoredVerdict> verdicts;  // an empty one has ended
        std::vector<Stop> stops;
    };

    VerdictBook(std::shared_ptr<const EarlierVerdicts> earlier, uint64_t secret,
                size_t capacity = max_stored_verdicts);

    void take(const VerdictFeed::Item& item);
    // A timed release suspends a verdict, and a rule that is gone has none. Neither stops a flow.
    void follow(const RuleSet& rules);

    // These three are for the verdicts of the run before. A core tells of those whose flows it has.
    // The first two return how many flows they have freed that no core has.
    size_t release(const Filter& filter);
    size_t allow(const Allowance& allowance);
    void expire(Nanoseconds now);

    Changes take_changes();
    std::vector<StoredVerdict> verdicts() const;
    std::vector<FlowName> stopped() const;
    size_t size() const { return entries_.size(); }
    uint64_t left_out() const { return left_out_; }
    // Null once all of them have run out.
    const std::shared_ptr<const EarlierVerdicts>& earlier() const { return earlier_; }

private:
    struct Entry {
        StoredVerdict verdict;
        uint32_t flows = 0;  // in the cores' tables; several links or tunnels can carry one name
        bool is_stopped = false;
    };
    using Entries = std::unordered_map<FlowName, Entry, LastingNameHash>;

    bool is_released(const FlowName& name) const;
    bool stops(const StoredVerdict& verdict) const;
    void review(Entry& entry);
    void erase(Entries::iterator place);
    bool erase_if_unclaimed(const FlowName& name);
    size_t release_if(const std::function<bool(const StoredVerdict&)>& applies);

    std::shared_ptr<const EarlierVerdicts> earlier_;
    size_t capacity_;
    Entries entries_;
    std::vector<Rule> releases_;  // the timed ones
    AddressOrders address_orders_;
    std::vector<uint32_t> blocking_rules_;  // their digests
    Changes changes_;
    Nanoseconds next_expiry_ = 0;
    uint64_t left_out_ = 0;
};

}  // namespace idslb
