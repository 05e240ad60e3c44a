#pragma once

#include "base/event_loop.hpp"
#include "daemon/flow_scanner.hpp"

namespace idslb {

// Puts the config's rules, the operator's orders and the emergency switch into force.
class RuleManager : Pinned {
public:
    static constexpr size_t max_orders = 64;

    struct Order {
        Rule rule;
        Nanoseconds until;
    };

    // Reads the list files, which may take many seconds. Any thread may call it.
    static RuleSet compile(const Settings& settings, unsigned rx_cores);

    RuleManager(EventLoop& loop, Datapath& datapath, FlowScanner& scanner, RuleSet rules);

    // Calls `done` once every running flow has been told.
    void replace(RuleSet rules, std::function<void()> done);

    struct Reach {
        uint64_t changed;
        uint64_t in_tunnels;  // flows that will be matched at their next packet
    };
    // Acts on the tracked flows that match, and for `time` on new ones.
    void order(Action action, const Filter& filter, std::optional<Nanoseconds> time,
               std::function<void(Reach)> done);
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
    void review_flows_under_orders();
    void command_flows(const Rule& command, std::function<void(Reach)> done);

    Datapath& datapath_;
    FlowScanner& scanner_;
    RuleSet configured_;
    std::deque<Order> orders_;  // the latest first
    std::vector<PendingCommand> commands_;
    RuleId last_id_;
    bool enforcing_ = true;
    std::optional<Nanoseconds> flips_at_;
    EventLoop::Subscription expiring_;
};

}  // namespace idslb
