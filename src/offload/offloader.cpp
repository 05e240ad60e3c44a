#include "offload/offloader.hpp"

#include <pthread.h>

namespace idslb {

Offloader::Offloader(std::vector<NicPort> ports, std::vector<OffloadRings*> all_rings, bool forwards)
    : ports_(std::move(ports)),
      forwards_(forwards),
      cache_(ports_, std::move(all_rings)),
      forwarded_(ports_.size()),
      report_{std::vector<OffloadCounters>(ports_.size()), {}},
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Offloader::set_static_rules(std::vector<StaticNicRule> rules) {
    const std::scoped_lock guard(lock_);
    wanted_ = std::move(rules);
}

Offloader::Report Offloader::report() const {
    const std::scoped_lock guard(lock_);
    return report_;
}

void Offloader::leave_out_missed(Report& report, size_t port, uint64_t missed) {
    uint64_t& counted = report.ports[port].forwarded;
    counted = forwarded_[port] = std::max(forwarded_[port], counted - std::min(counted, missed));
}

void Offloader::finish() {
    finishing_ = true;
    if (thread_.joinable()) thread_.join();
}

void Offloader::run(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "idslb-offload");
    const auto publish = [this] {
        const std::scoped_lock guard(lock_);
        std::ranges::transform(ports_, report_.ports.begin(), &NicPort::counters);
        report_.rules = rule_reports_;
        return std::exchange(wanted_, std::nullopt);
    };
    for (Nanoseconds next_report = 0; !stop.stop_requested() && !finishing_;) {
        if (!cache_.step()) sleep_for(millisecond);
        if (monotonic_time() < next_report) continue;
        for (PlacedStaticRule& placed : static_rules_) collect(placed);
        if (const auto wanted = publish()) replace_static_rules(*wanted);
        next_report = monotonic_time() + 50 * millisecond;
    }
    if (!finishing_) return;
    if (std::ranges::any_of(ports_, [](const NicPort& port) {
            return port.abilities().late_counts && port.counters().rules != 0;
        })) {
        sleep_for(1100 * millisecond);
    }
    replace_static_rules({});
    for (cache_.withdraw_all(); cache_.has_unsent_events(); sleep_for(millisecond)) cache_.send_events();
    publish();
}

void Offloader::collect(PlacedStaticRule& placed) {
    if (const auto increase = ports_[placed.port].collect(placed.rule, 0)) {
        rule_reports_[placed.wanted.id].packets += increase->packets;
        rule_reports_[placed.wanted.id].bytes += increase->bytes;
    }
}

// Rules that stay are not touched: their traffic could swamp the RX cores for a moment.
void Offloader::replace_static_rules(const std::vector<StaticNicRule>& wanted) {
    static_rules_.remove_if([&](PlacedStaticRule& placed) {
        if (std::ranges::find(wanted, placed.wanted) != wanted.end()) return false;
        collect(placed);
        ports_[placed.port].remove(placed.rule);
        --rule_reports_[placed.wanted.id].placed;
        return true;
    });
    for (const StaticNicRule& rule : wanted) rule_reports_[rule.id].whole = rule.whole;
    for (const StaticNicRule& rule : wanted) {
        for (size_t index = 0; index < ports_.size(); ++index) {
            NicPort& port = ports_[index];
            const NicAbilities can = port.abilities();
            const bool forward = forwards_ && !rule.blocks;
            const bool fits = can.prefixes && (can.hairpin || !forward) &&
                              (can.ipv6 || rule.pattern.ipv6 == false) && port.has_room(monotonic_time());
            const auto is_this = [&](const PlacedStaticRule& placed) {
                return placed.port == index && placed.wanted == rule;
            };
            if ((!rule.links.empty() && std::ranges::count(rule.links, port.link()) == 0) ||
                std::ranges::any_of(static_rules_, is_this))
                continue;
            PlacedRule made =
                fits ? port.place({.pattern = rule.pattern, .forward = forward, .is_static = true})
                     : PlacedRule();
            rule_reports_[rule.id].whole &= made.handle != nullptr;
            if (!made.handle) continue;
            static_rules_.push_back({rule, index, std::move(made)});
            ++rule_reports_[rule.id].placed;
        }
    }
}

}  // namespace idslb
