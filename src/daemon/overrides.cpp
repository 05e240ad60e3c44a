// The rule manager's orders that are not a command on a filter: allowances, batches, drains and `enforce
// off`.

#include "base/error.hpp"
#include "base/log.hpp"
#include "daemon/rule_manager.hpp"
#include "flow/state_machine.hpp"

namespace idslb {

void RuleManager::allow(const Allowance& allowance, Nanoseconds time, std::function<void(Reach)> done) {
    scanner_.require_room();
    const Order order =
        Order::to_allow(allowance.sid(), allowance.filter().text(), read_clock(CLOCK_REALTIME) + time);
    const OrderBook::Entry* same = orders_.find(order);
    const auto ended = same != nullptr ? std::optional(static_cast<const Order&>(*same)) : std::nullopt;
    orders_.add(order, allowance.filter());
    store_.note({order});
    publish();
    const auto may_be_freed = [allowance](const ScannedFlow& scanned) {
        return scanned.extra->had_drop && allowance.covers(scanned.name());
    };
    const size_t stored = verdicts_.allow(allowance);
    const auto answer = [this, ended, stored, done = std::move(done)](uint64_t freed) {
        when_stored([=] { done({freed + stored, 0, ended}); });
    };
    // It shares no pass, so that a slow filter of another command cannot hold it up.
    scanner_.start({.visit = may_be_freed, .change = &FlowStateMachine::free_if_allowed, .done = answer});
}

void RuleManager::disallow(uint32_t sid, const std::string& filter, std::function<void(const Order&)> done) {
    const OrderBook::Entry* found = orders_.find(Order::to_allow(sid, filter, 0));
    if (found == nullptr)
        throw InputError(fmt::format(
            "sid {} has no allowance for \"{}\". Give its filter and sid as idslbctl orders shows them", sid,
            filter.substr(0, 80)));
    const Order ended = static_cast<const Order&>(*found);
    end_order(ended);
    publish();
    store_.when_settled([ended, done = std::move(done)] { done(ended); });
}

void RuleManager::block_batch(Batch batch, Nanoseconds time, std::function<void(Reach)> done) {
    scanner_.require_room();
    const Nanoseconds now = read_clock(CLOCK_REALTIME);
    // With the time for its number, it cannot be taken for an ended batch that the file still holds.
    std::vector<Order> changes = orders_.add_batch({.until = now + time,
                                                    .kind = Order::batch,
                                                    .number = now / microsecond,
                                                    .file = std::move(batch.file),
                                                    .addresses = std::move(batch.addresses)});
    const Rule command{.id = orders_.find(changes.front())->id,
                       .action = Action::block,
                       .cause = Cause::operator_order,
                       .addresses = std::move(batch.set)};
    const bool takes_over = changes.size() > 1;
    store_.note(std::move(changes));
    publish();
    if (takes_over) review_flows_under_orders();
    command_flows(command, [this, done = std::move(done)](const Reach& reach) {
        store_.when_settled([done, reach] { done(reach); });
    });
}

void RuleManager::unblock(const std::string& filter, std::function<void(Unblocked)> done) {
    scanner_.require_room();
    OrderBook::Removal removal = orders_.take_out_of_batches(addresses_of_filter(filter));
    std::optional<Order> ended;
    if (const auto* found = orders_.find(filter); found != nullptr && found->action == Action::block) {
        ended = static_cast<const Order&>(*found);
        removal.changes.push_back(ended->ending());
        orders_.remove(filter);
    }
    if (removal.changes.empty()) {
        throw InputError(fmt::format(
            "there is no timed block on \"{}\". Give its filter as idslbctl orders shows it. For a block by "
            "Suricata, by a rule or without --for, use release",
            filter.substr(0, 80)));
    }
    finish_unblocking(std::move(removal), std::move(ended), std::move(done));
}

void RuleManager::unblock_each(const std::vector<Prefix>& addresses, std::function<void(Unblocked)> done) {
    scanner_.require_room();
    finish_unblocking(orders_.unblock_each(addresses), std::nullopt, std::move(done));
}

void RuleManager::finish_unblocking(OrderBook::Removal removal, std::optional<Order> ended,
                                    std::function<void(Unblocked)> done) {
    store_.note(std::move(removal.changes));
    publish();
    review_flows_under_orders([this, result = Unblocked{removal.count, std::move(ended)},
                               done = std::move(done)] { store_.when_settled([=] { done(result); }); });
}

void RuleManager::drain(std::optional<Nanoseconds> time, std::function<void(bool)> done) {
    const Order order = Order::to_drain(time ? read_clock(CLOCK_REALTIME) + *time : Order::never);
    orders_.add(order);
    store_.note({order});
    store_.when_settled_or_soon(std::move(done));
}

void RuleManager::resume(std::function<void(bool)> done) {
    if (is_to_drain()) end_order(Order::to_drain(0));
    store_.when_settled_or_soon(std::move(done));
}

const Order* RuleManager::enforcement_order() const {
    return orders_.find(Order::not_to_enforce(0));
}

// In ids, a stored order waits for a mode that drops.
bool RuleManager::should_enforce() const {
    const Order* order = enforcement_order();
    return order == nullptr || !settings_.is_inline() || read_clock(CLOCK_REALTIME) < order->from;
}

std::optional<Nanoseconds> RuleManager::enforce_flips_at() const {
    const Order* order = enforcement_order();
    if (order == nullptr || !settings_.is_inline()) return std::nullopt;
    if (enforcing_) return order->from;
    return order->ends_with_boot() ? std::nullopt : std::optional(order->until);
}

void RuleManager::enforce(bool on, std::optional<Nanoseconds> time, std::function<void(bool)> done) {
    const Nanoseconds now = read_clock(CLOCK_REALTIME);
    Order order = Order::not_to_enforce(!on && time ? now + *time : Order::never);
    if (on && time) order.from = now + *time;
    if (order.ends_with_boot()) order.boot = this_boot();
    if (!on || time) {
        orders_.add(order);
        ++revision_;
        store_.note({order});
    } else if (enforcement_order() != nullptr) {
        end_order(order);
    }
    follow_enforcement();
    store_.when_settled_or_soon(std::move(done));
}

void RuleManager::follow_enforcement() {
    if (enforcing_ == should_enforce()) return;
    enforcing_ = !enforcing_;
    publish();
    log::warning("{}", enforcing_ ? "enforcement is on" : "ENFORCEMENT IS OFF: every packet is forwarded");
    if (enforcing_ || datapath_.offloader() == nullptr) return;
    scanner_.start({[](const ScannedFlow& scanned) {
                        return scanned.flow.state == FlowState::blocked && scanned.flow.offloaded;
                    },
                    [](FlowStateMachine& flows, FlowId id) {
                        flows.withdraw(id);
                        return true;
                    }});
}

void RuleManager::note_clean_stop(std::function<void()> done) {
    const Order* order = enforcement_order();
    if (order == nullptr || !order->ends_with_boot()) return done();
    expiring_.reset();  // or enforcement would come on while the appliance stops
    end_order(*order);
    store_.when_settled([this, done = std::move(done)] {
        if (!store_.problem().empty())
            log::warning("enforcement may still be off at the next start: {}", store_.problem());
        done();
    });
}

}  // namespace idslb
