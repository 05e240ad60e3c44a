#pragma once

#include "base/event_loop.hpp"
#include "datapath/datapath.hpp"

namespace idslb {

// Puts the config's rules, the operator's orders and the emergency switch into force.
class RuleManager : Pinned {
public:
    static constexpr size_t max_orders = 64;

    struct Order {
        Rule rule;
        Nanoseconds until;
    };

    // Reads the list files, which may take many seconds. Needs EAL; any thread may call it.
    static RuleSet compile(const Settings& settings, unsigned rx_cores);

    RuleManager(EventLoop& loop, Datapath& datapath, RuleSet rules);

    void replace(RuleSet rules);
    // Acts on the tracked flows that match, and for `time` on new ones. Returns how many changed.
    uint64_t order(Action action, const Filter& filter, std::optional<Nanoseconds> time);
    // After `time` the switch goes back.
    void enforce(bool on, std::optional<Nanoseconds> time);

    const RuleSet& rules() const { return configured_; }
    const std::deque<Order>& orders() const { return orders_; }
    bool enforcing() const { return enforcing_; }
    std::optional<Nanoseconds> enforce_flips_at() const { return flips_at_; }

private:
    RuleId allot_id();
    void expire();
    void publish();
    void review_flows(std::optional<RuleId> only = std::nullopt);

    Datapath& datapath_;
    RuleSet configured_;
    std::deque<Order> orders_;  // the latest first
    RuleId last_id_;
    bool enforcing_ = true;
    std::optional<Nanoseconds> flips_at_;
    EventLoop::Subscription expiring_;
};

}  // namespace idslb
