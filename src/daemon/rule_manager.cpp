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

RuleIdSet ids_of(const RuleSet& set) {
    RuleIdSet ids;
    for (const Rule& rule : set.rules) ids.set(rule.id);
    return ids.reset(no_rule);
}

}  // namespace

RuleSet RuleManager::compile(const Settings& settings, ListReader& lists, unsigned rx_cores) {
    RuleSet rules = RuleSet::compile(settings, lists, rx_cores, true);
    for (const std::string& warning : rules.warnings) log::warning("{}", warning);
    return rules;
}

RuleManager::RuleManager(EventLoop& loop, Datapath& datapath, Publisher& publisher, FlowScanner& scanner,
                         VerdictStore& verdicts, const Settings& settings, RuleSet rules,
                         const StoredOrders& stored)
    : datapath_(datapath),
      publisher_(publisher),
      scanner_(scanner),
      verdicts_(verdicts),
      settings_(settings),
      configured_(std::move(rules)),
      store_(loop, orders_, settings.order_file(), stored),
      taken_ids_(ids_of(configured_)),
      last_rule_id_(static_cast<RuleId>(configured_.rules.size())),
      expiring_(loop.every(100 * millisecond, [this] { expire(); })) {
    orders_.set_blocking(settings.mode == Mode::ips);
    for (const Order& order : stored.orders) {
        try {
            orders_.add(order);
        } catch (const InputError& error) {
            log::warning("leaving out an order in {}: {}", settings.order_file(), error.what());
        }
    }
    if (!stored.orders.empty())
        log::info("{} orders go on{}", orders_.entries().size(),
                  settings.mode == Mode::ips ? "" : ", but blocks only in mode ips");
    publish();
    follow_enforcement();
}

// Ids go round, so that an idle flow is seldom listed under the name of a later rule or order.
RuleId RuleManager::allot_rule_id() {
    do {
        last_rule_id_ = static_cast<RuleId>(last_rule_id_ % (first_order_id - 1) + 1);
    } while (taken_ids_[last_rule_id_]);
    taken_ids_.set(last_rule_id_);
    datapath_.forget_counts(last_rule_id_);
    return last_rule_id_;
}

RuleId RuleManager::allot_order_id() {
    do {
        if (++last_order_id_ == rule_ids) last_order_id_ = first_order_id;
    } while (orders_.has_id(last_order_id_));
    datapath_.forget_counts(last_order_id_);
    return last_order_id_;
}

void RuleManager::require_ids_for(RuleSet rules) const {
    constexpr size_t most = first_order_id - 1;
    rules.carry_ids_from(configured_);
    const auto added = static_cast<size_t>(std::ranges::count(rules.rules, no_rule, &Rule::id));
    if (taken_ids_.count() + added <= most) return;
    throw InputError(fmt::format(
        "with those of earlier reloads that flows still name, there would be more than {} [[rule]] entries. "
        "Reload again once those reloads have ended",
        most));
}

void RuleManager::replace(RuleSet rules, std::function<void()> done) {
    rules.carry_ids_from(configured_);
    // Suricata's blocks hold only in mode ips.
    const bool changes_mode = std::exchange(mode_, settings_.mode) != settings_.mode;
    const bool matters = changes_mode || !configured_.is_empty() || !rules.is_empty() ||
                         !orders_.entries().empty() || datapath_.offloader() != nullptr;
    orders_.set_blocking(settings_.mode == Mode::ips);
    store_.move_to(settings_.order_file());
    const RuleIdSet removed = ids_of(configured_) & ~ids_of(rules);
    configured_ = std::move(rules);
    for (Rule& rule : configured_.rules) {
        if (rule.id == no_rule) rule.id = allot_rule_id();
    }
    publish();
    if (!matters) return done();
    scanner_.start({.visit = [](const ScannedFlow&) { return true; },
                    .change =
                        [removed](FlowStateMachine& flows, FlowId id) {
                            flows.on_rules_removed(id, removed);
                            return mark_for_review(flows, id);
                        },
                    .done =
                        [this, removed, done = std::move(done)](uint64_t) {
                            taken_ids_ &= ~removed;
                            done();
                        }});
}

void RuleManager::publish() {
    ++revision_;
    RulesInForce in_force{configured_, commands_, enforcing_};
    orders_.put_before(in_force.rules);
    std::vector<StaticNicRule> static_rules;
    if (datapath_.offloader() != nullptr) static_rules = static_nic_rules_of(in_force.rules);
    std::set<RuleId> kept_in_software;
    for (const StaticNicRule& rule : static_rules) {
        if ((rule.blocks && !enforcing_) || datapath_.copies().may_want(rule.pattern))
            kept_in_software.insert(rule.id);
    }
    std::erase_if(static_rules,
                  [&](const StaticNicRule& rule) { return kept_in_software.contains(rule.id); });
    verdicts_.follow(in_force.rules);
    publisher_.set_rules(std::move(in_force));
    if (datapath_.offloader() != nullptr) datapath_.offloader()->set_static_rules(std::move(static_rules));
}

void RuleManager::review_flows_under_orders(std::function<void()> done) {
    const auto is_under_order = [](const ScannedFlow& scanned) {
        // An earlier command of the same pass may be about to put it under an order.
        if (scanned.is_about_to_change) return true;
        return scanned.extra->by_order != Action::inspect || scanned.flow.state == FlowState::alias;
    };
    scanner_.start({.visit = is_under_order,
                    .change = mark_for_review,
                    .done =
                        [done = std::move(done)](uint64_t) {
                            if (done) done();
                        },
                    .in_turn = true});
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

void RuleManager::when_stored(std::function<void()> done) {
    verdicts_.when_settled([this, done = std::move(done)] { store_.when_settled(done); });
}

void RuleManager::end_order(const Order& order) {
    const Order ending = order.ending();
    orders_.remove(ending);
    ++revision_;
    store_.note({ending});
}

void RuleManager::order(Action action, const Filter& filter, std::optional<Nanoseconds> time,
                        std::function<void(Reach)> done) {
    constexpr size_t max_commands = 64;
    scanner_.require_room();
    const OrderBook::Entry* same = orders_.find(filter.text());
    const auto ended = same != nullptr && (time || same->action != action)
                           ? std::optional(static_cast<const Order&>(*same))
                           : std::nullopt;
    Rule command{.name = filter.text(), .action = action, .cause = Cause::operator_order, .filter = filter};
    if (time) {
        const Order order{action, filter.text(), read_clock(CLOCK_REALTIME) + *time};
        command.id = orders_.add(order, filter);
        store_.note({order});
    } else {
        if (ended) end_order(*ended);
        if (commands_.size() >= max_commands && commands_.front().issued != UINT64_MAX)
            commands_.erase(commands_.begin());
        commands_.push_back({command});
    }
    publish();
    if (ended) review_flows_under_orders();
    const size_t freed = action == Action::release && !time ? verdicts_.release(filter) : 0;
    command_flows(command, [this, ended, freed, done = std::move(done)](Reach reach) {
        reach.changed += freed;
        reach.ended = ended;
        when_stored([done, reach] { done(reach); });
    });
}

void RuleManager::expire() {
    const std::vector<Order> due = orders_.remove_due(read_clock(CLOCK_REALTIME));
    for (const Order& order : due) {
        if (due.size() <= 10) log::info("the order to {} has run out", order.in_words());
        if (on_run_out) on_run_out(order);
    }
    if (due.size() > 10) log::info("{} orders have run out", due.size());
    if (!due.empty()) publish();
    follow_enforcement();
    needs_review_ |= !due.empty();
    if (!needs_review_ || is_reviewing_) return;
    needs_review_ = false;
    is_reviewing_ = true;
    review_flows_under_orders([this] { is_reviewing_ = false; });
}

}  // namespace idslb
