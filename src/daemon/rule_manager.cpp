#include "daemon/rule_manager.hpp"

#include <set>

#include "base/error.hpp"
#include "base/log.hpp"
#include "flow/state_machine.hpp"
#include "rules/static_nic_rules.hpp"

namespace idslb {
namespace {

bool mark_for_review(FlowStateMachine& flows, FlowId id) {
    flows.on_new_rules(id);
    return false;
}

}  // namespace

RuleSet RuleManager::compile(const Settings& settings, unsigned rx_cores) {
    RuleSet rules = RuleSet::compile(settings, rx_cores, true);
    for (const std::string& warning : rules.warnings) log::warning("{}", warning);
    return rules;
}

RuleManager::RuleManager(EventLoop& loop, Datapath& datapath, FlowScanner& scanner, RuleSet rules)
    : datapath_(datapath),
      scanner_(scanner),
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
    datapath_.forget_counts(last_id_);
    return last_id_;
}

void RuleManager::replace(RuleSet rules, std::function<void()> done) {
    rules.carry_ids_from(configured_);
    const bool matters = !configured_.is_empty() || !rules.is_empty() || datapath_.offloader() != nullptr;
    configured_ = std::move(rules);
    for (Rule& rule : configured_.rules) {
        if (rule.id == no_rule) rule.id = allot_id();
    }
    publish();
    if (!matters) return done();
    scanner_.start({[](const ScannedFlow&) { return true; }, mark_for_review,
                    [done = std::move(done)](uint64_t) { done(); }});
}

void RuleManager::publish() {
    Snapshot snapshot = datapath_.snapshot();
    snapshot.enforcing = enforcing_;
    snapshot.commands = commands_;
    snapshot.rules = configured_;
    snapshot.rules.order_count = orders_.size();
    for (auto order = orders_.rbegin(); order != orders_.rend(); ++order)
        snapshot.rules.rules.insert(snapshot.rules.rules.begin(), order->rule);
    std::vector<StaticNicRule> static_rules;
    if (datapath_.offloader() != nullptr) static_rules = static_nic_rules_of(snapshot.rules);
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

void RuleManager::review_flows_under_orders() {
    const auto is_under_order = [](const ScannedFlow& scanned) {
        return scanned.extra->by_order != Action::inspect || scanned.flow.state == FlowState::alias;
    };
    scanner_.start({.visit = is_under_order, .change = mark_for_review, .in_turn = true});
}

// A flow in a tunnel is also matched at its next packet, with the outer headers and their trust.
void RuleManager::command_flows(const Rule& command, std::function<void(Reach)> done) {
    const auto in_tunnels = std::make_shared<uint64_t>();
    const auto is_in_tunnel = [in_tunnels](const ScannedFlow& scanned) {
        *in_tunnels += scanned.flow.key.depth() != 0 && scanned.flow.state != FlowState::alias ? 1 : 0;
        return scanned.flow.key.depth() != 0;
    };
    scanner_.start({.visit = is_in_tunnel, .change = mark_for_review, .in_turn = true});
    scanner_.start(
        {.visit = [command](const ScannedFlow& scanned) { return command.matches_entry(scanned.name()); },
         .change = [command](FlowStateMachine& flows,
                             FlowId id) { return flows.on_command(id, command.action, command.id); },
         .done =
             [this, command, in_tunnels, done = std::move(done)](uint64_t changed) {
                 const auto pending = std::ranges::find(commands_, UINT64_MAX, &PendingCommand::issued);
                 if (command.id == no_rule && pending != commands_.end()) {
                     pending->issued = monotonic_time();
                     if (*in_tunnels == 0) commands_.erase(pending);
                     publish();
                 }
                 done({changed, *in_tunnels});
             },
         .in_turn = true});
}

void RuleManager::order(Action action, const Filter& filter, std::optional<Nanoseconds> time,
                        std::function<void(Reach)> done) {
    scanner_.require_room();
    const auto is_same = [&filter](const Order& order) {
        return words_of_filter(order.rule.filter->text()) == words_of_filter(filter.text());
    };
    if (time && orders_.size() == max_orders && std::ranges::none_of(orders_, is_same)) {
        throw InputError(
            fmt::format("{} orders are in force already. Write a [[rule]], and reload", max_orders));
    }
    const bool replaces = std::erase_if(orders_, is_same) != 0;
    const Rule command{.id = time ? allot_id() : no_rule,
                       .name = filter.text(),
                       .action = action,
                       .cause = Cause::operator_order,
                       .filter = filter};
    if (time) {
        orders_.push_front({command, monotonic_time() + *time});
    } else {
        if (commands_.size() >= max_orders && commands_.front().issued != UINT64_MAX)
            commands_.erase(commands_.begin());
        commands_.push_back({command});
    }
    publish();
    if (replaces) review_flows_under_orders();
    command_flows(command, std::move(done));
}

void RuleManager::enforce(bool on, std::optional<Nanoseconds> time) {
    const bool was_on = std::exchange(enforcing_, on);
    flips_at_ = time ? std::optional(monotonic_time() + *time) : std::nullopt;
    publish();
    log::warning("{}", on ? "enforcement is on" : "ENFORCEMENT IS OFF: every packet is forwarded");
    if (on || !was_on || datapath_.offloader() == nullptr) return;
    scanner_.start({[](const ScannedFlow& scanned) {
                        return scanned.flow.state == FlowState::blocked && scanned.flow.has(Flow::offloaded);
                    },
                    [](FlowStateMachine& flows, FlowId id) {
                        flows.withdraw(id);
                        return true;
                    }});
}

void RuleManager::expire() {
    const Nanoseconds now = monotonic_time();
    if (flips_at_ && now >= *flips_at_) enforce(!enforcing_, std::nullopt);
    const auto due = std::ranges::find_if(orders_, [now](const Order& order) { return now >= order.until; });
    if (due == orders_.end()) return;
    log::info("the order to {} \"{}\" has run out", action_names.at(static_cast<size_t>(due->rule.action)),
              due->rule.name);
    orders_.erase(due);
    publish();
    review_flows_under_orders();
}

}  // namespace idslb
