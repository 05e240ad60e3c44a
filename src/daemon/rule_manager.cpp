#include "daemon/rule_manager.hpp"

#include <set>
#include "base/error.hpp"
#include "base/log.hpp"
#include "datapath/flow_scan.hpp"
#include "datapath/receiver.hpp"
#include "dpdk/address_set.hpp"

namespace idslb {

RuleSet RuleManager::compile(const Settings& settings, unsigned rx_cores) {
    RuleSet rules = RuleSet::compile(settings, rx_cores, [](const std::vector<Prefix>& prefixes) {
        return [set = std::make_shared<const AddressSet>(prefixes)](const FlowName& flow) {
            return set->has_either(flow);
        };
    });
    for (const std::string& warning : rules.warnings) log::warning("{}", warning);
    return rules;
}

RuleManager::RuleManager(EventLoop& loop, Datapath& datapath, RuleSet rules)
    : datapath_(datapath),
      configured_(std::move(rules)),
      last_id_(static_cast<RuleId>(configured_.rules.size())),
      expiring_(loop.every(100 * millisecond, [this] { expire(); })) {
    publish();
}

// Ids go round, so that flows which still bear an old one are long gone when it comes up again.
RuleId RuleManager::allot_id() {
    const auto is_taken = [this](RuleId id) {
        return configured_.find(id) != nullptr ||
               std::ranges::any_of(orders_, [id](const Order& order) { return order.rule.id == id; });
    };
    do {
        last_id_ = static_cast<RuleId>(last_id_ % (rule_ids - 1) + 1);
    } while (is_taken(last_id_));
    datapath_.on_each_receiver(
        [id = last_id_](Receiver& receiver) { receiver.context().rule_counts[id] = {}; });
    return last_id_;
}

void RuleManager::replace(RuleSet rules) {
    for (Rule& rule : rules.rules) {
        const auto earlier = std::ranges::find(configured_.rules, rule.name, &Rule::name);
        rule.id = earlier != configured_.rules.end() ? earlier->id : no_rule;
    }
    const bool matters = !configured_.is_empty() || !rules.is_empty();
    configured_ = std::move(rules);
    for (Rule& rule : configured_.rules) {
        if (rule.id == no_rule) rule.id = allot_id();
    }
    publish();
    if (matters) review_flows();
}

void RuleManager::publish() {
    Snapshot snapshot = datapath_.snapshot();
    snapshot.enforcing = enforcing_;
    snapshot.rules = configured_;
    for (auto order = orders_.rbegin(); order != orders_.rend(); ++order)
        snapshot.rules.rules.insert(snapshot.rules.rules.begin(), order->rule);
    std::vector<StaticNicRule> static_rules = static_nic_rules_of(snapshot.rules);
    std::set<RuleId> kept_in_software;
    for (const StaticNicRule& rule : static_rules) {
        if ((rule.blocks && !enforcing_) || datapath_.copies().may_want(rule.pattern))
            kept_in_software.insert(rule.id);
    }
    std::erase_if(static_rules,
                  [&](const StaticNicRule& rule) { return kept_in_software.contains(rule.id); });
    datapath_.publish(std::move(snapshot));
    if (datapath_.offloader() != nullptr) datapath_.offloader()->set_static_rules(std::move(static_rules));
}

// A flow is matched again at its next packet, which a NIC must therefore not take.
void RuleManager::review_flows(std::optional<RuleId> only) {
    change_flows(
        datapath_,
        [only](const ScannedFlow& scanned) {
            return !only || scanned.extra->rule == *only ||
                   (scanned.flow.is_exempt() && scanned.flow.rule == *only);
        },
        [](Receiver& receiver, FlowId id) {
            receiver.context().flows[id].set(Flow::rules_stale);
            receiver.offload().withdraw(id);
            return true;
        });
}

uint64_t RuleManager::order(Action action, const Filter& filter, std::optional<Nanoseconds> time) {
    const auto is_same = [&filter](const Order& order) {
        return words_of_filter(order.rule.filter->text()) == words_of_filter(filter.text());
    };
    if (time && orders_.size() == max_orders && std::ranges::none_of(orders_, is_same)) {
        throw InputError(
            fmt::format("{} orders are in force already. Write a [[rule]], and reload", max_orders));
    }
    const auto earlier = std::ranges::find_if(orders_, is_same);
    const RuleId replaced = earlier != orders_.end() ? earlier->rule.id : no_rule;
    std::erase_if(orders_, is_same);
    const RuleId id = time ? allot_id() : no_rule;
    if (time)
        orders_.push_front({{.id = id,
                             .name = filter.text(),
                             .action = action,
                             .cause = Cause::operator_order,
                             .filter = filter},
                            monotonic_time() + *time});
    publish();

    const uint64_t changed = change_flows(
        datapath_,
        [&filter](const ScannedFlow& scanned) { return filter.matches(FilterInput(scanned.name())); },
        [action, id, replaced](Receiver& receiver, FlowId flow_id) {
            const Flow& flow = receiver.context().flows[flow_id];
            if (action == Action::release) return receiver.exempter().release(flow_id);
            const FlowState state = action == Action::block ? FlowState::blocked : FlowState::bypassed;
            const bool inherited = replaced != no_rule && flow.is_exempt() && flow.rule == replaced;
            if (!inherited && (flow.state == state || flow.state == FlowState::blocked)) return false;
            receiver.context().flows.extra(flow_id).released = false;
            return receiver.exempter().exempt(flow_id, state, Cause::operator_order, id);
        });
    if (replaced != no_rule) review_flows(replaced);
    return changed;
}

void RuleManager::enforce(bool on, std::optional<Nanoseconds> time) {
    enforcing_ = on;
    flips_at_ = time ? std::optional(monotonic_time() + *time) : std::nullopt;
    publish();
    log::warning("{}", on ? "enforcement is on" : "ENFORCEMENT IS OFF: every packet is forwarded");
    if (on) return;
    change_flows(
        datapath_,
        [](const ScannedFlow& scanned) {
            return scanned.flow.state == FlowState::blocked && scanned.flow.has(Flow::offloaded);
        },
        [](Receiver& receiver, FlowId id) {
            receiver.offload().withdraw(id);
            return true;
        });
}

void RuleManager::expire() {
    const Nanoseconds now = monotonic_time();
    if (flips_at_ && now >= *flips_at_) enforce(!enforcing_, std::nullopt);
    const auto due = std::ranges::find_if(orders_, [now](const Order& order) { return now >= order.until; });
    if (due == orders_.end()) return;
    const RuleId id = due->rule.id;
    log::info("the order to {} \"{}\" has run out", action_names.at(static_cast<size_t>(due->rule.action)),
              due->rule.name);
    orders_.erase(due);
    publish();
    review_flows(id);
}

}  // namespace idslb
