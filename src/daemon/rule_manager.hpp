#pragma once

#include "base/event_loop.hpp"
#include "daemon/flow_scanner.hpp"
#include "daemon/order_store.hpp"
#include "daemon/publisher.hpp"
#include "daemon/verdict_store.hpp"

namespace idslb {

// Puts the config's rules, the operator's orders and the emergency switch into force.
class RuleManager : Pinned {
public:
    // Reads the list files, which may take many seconds. Any thread may call it.
    static RuleSet compile(const Settings& settings, ListReader& lists, unsigned rx_cores);

    RuleManager(EventLoop& loop, Datapath& datapath, Publisher& publisher, FlowScanner& scanner,
                VerdictStore& verdicts, const Settings& settings, RuleSet rules, const StoredOrders& stored);

    std::function<void(const Order&)> on_run_out;

    // Throws InputError if there are too few free ids for the new ones among these rules.
    void require_ids_for(RuleSet rules) const;
    // After a change of the settings, and require_ids_for(). Calls `done` once every running flow has been
    // told.
    void replace(RuleSet rules, std::function<void()> done);

    struct Reach {
        uint64_t changed;
        uint64_t in_tunnels;           // flows that will be matched at their next packet
        std::optional<Order> ended{};  // an earlier order on the same filter
    };
    // Acts on the tracked flows that match, and for `time` on new ones.
    void order(Action action, const Filter& filter, std::optional<Nanoseconds> time,
               std::function<void(Reach)> done);
    // As order() does, these call `done` once the flows and the disk have the change; see overrides.cpp.
    // The reach is the flows that were freed.
    void allow(const Allowance& allowance, Nanoseconds time, std::function<void(Reach)> done);
    // Throws InputError unless there is such an allowance.
    void disallow(uint32_t sid, const std::string& filter, std::function<void(const Order&)> done);

    struct Batch {
        std::string file;
        std::vector<Prefix> addresses;
        std::shared_ptr<const AddressSet> set;  // of the same
    };
    void block_batch(Batch batch, Nanoseconds time, std::function<void(Reach)> done);
    struct Unblocked {
        size_t addresses;  // besides those of the order that was ended
        std::optional<Order> ended;
    };
    // Throws InputError unless there is a timed block on just that filter, or a batch with its addresses.
    void unblock(const std::string& filter, std::function<void(Unblocked)> done);
    void unblock_each(const std::vector<Prefix>& addresses, std::function<void(Unblocked)> done);

    // After `time` the switch goes back. It acts at once, and waits only briefly for the disk.
    void enforce(bool on, std::optional<Nanoseconds> time, std::function<void(bool is_settled)> done);
    // Ends an `enforce off` that has no time, for the next start. This run goes on as it is.
    void note_clean_stop(std::function<void()> done);

    // These two only keep the order, which Drain carries out.
    void drain(std::optional<Nanoseconds> time, std::function<void(bool is_settled)> done);
    void resume(std::function<void(bool is_settled)> done);
    bool is_to_drain() const { return orders_.find(Order::to_drain(0)) != nullptr; }

    const RuleSet& rules() const { return configured_; }
    const OrderBook& orders() const { return orders_; }
    const VerdictStore& verdicts() const { return verdicts_; }
    const std::string& storage_problem() const { return store_.problem(); }
    uint64_t revision() const { return revision_; }  // grows with each change of the rules or orders
    bool enforcing() const { return enforcing_; }
    std::optional<Nanoseconds> enforce_flips_at() const;  // on the wall clock

private:
    RuleId allot_rule_id();
    RuleId allot_order_id();
    void expire();
    void publish();
    void when_stored(std::function<void()> done);
    void end_order(const Order& order);
    void finish_unblocking(OrderBook::Removal removal, std::optional<Order> ended,
                           std::function<void(Unblocked)> done);
    const Order* enforcement_order() const;
    bool should_enforce() const;
    void follow_enforcement();
    void review_flows_under_orders(std::function<void()> done = {});
    void command_flows(const Rule& command, std::function<void(Reach)> done);

    Datapath& datapath_;
    Publisher& publisher_;
    FlowScanner& scanner_;
    VerdictStore& verdicts_;
    const Settings& settings_;
    Mode mode_ = settings_.mode;  // as the running flows know it
    RuleSet configured_;
    OrderBook orders_{[this] { return allot_order_id(); }};
    OrderStore store_;
    std::vector<PendingCommand> commands_;
    RuleIdSet taken_ids_;  // by rules in force, and by removed ones that a flow may still name
    RuleId last_rule_id_;
    RuleId last_order_id_ = first_order_id;
    uint64_t revision_ = 0;
    bool enforcing_ = true;
    bool is_reviewing_ = false;  // after orders have run out
    bool needs_review_ = false;
    EventLoop::Subscription expiring_;
};

}  // namespace idslb
