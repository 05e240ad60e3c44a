#include "flow/stored/verdict_book.hpp"

#include <algorithm>
#include <utility>

namespace idslb {

VerdictBook::VerdictBook(std::shared_ptr<const EarlierVerdicts> earlier, uint64_t secret, size_t capacity)
    : earlier_(std::move(earlier)), capacity_(capacity), entries_(0, LastingNameHash{KeyedHash(secret)}) {
    for (const auto& [name, entry] : earlier_->entries()) review(entries_[name] = {.verdict = entry.verdict});
    if (entries_.empty()) earlier_.reset();
}

bool VerdictBook::is_released(const FlowName& name) const {
    // Whether a release reaches into a tunnel depends on outer headers, which are not stored.
    if (releases_.empty() || name.key.depth() != 0) return false;
    AddressOrders::Entry latest;
    address_orders_.find_later(name, false, latest);
    return std::ranges::any_of(releases_, [&](const Rule& order) {
        return order.id == latest.id || (order.serial >= latest.serial && order.matches_entry(name));
    });
}

bool VerdictBook::stops(const StoredVerdict& verdict) const {
    if (is_released(verdict.name)) return false;
    if (verdict.had_drop || verdict.blocked_by_worker || verdict.blocked_by_command) return true;
    return std::ranges::count(blocking_rules_, verdict.rule) != 0;
}

void VerdictBook::review(Entry& entry) {
    const bool is_stopped = stops(entry.verdict);
    if (std::exchange(entry.is_stopped, is_stopped) != is_stopped)
        changes_.stops.push_back({entry.verdict.name, is_stopped});
}

void VerdictBook::erase(Entries::iterator place) {
    changes_.verdicts.push_back({.name = place->first});
    if (place->second.is_stopped) changes_.stops.push_back({place->first, false});
    entries_.erase(place);
}

void VerdictBook::take(const VerdictFeed::Item& item) {
    auto place = entries_.find(item.verdict.name);
    if (place == entries_.end()) {
        if (item.kind != VerdictFeed::Item::given) return;
        if (entries_.size() >= capacity_) {
            ++left_out_;
            return;
        }
        place = entries_.try_emplace(item.verdict.name).first;
    }
    Entry& entry = place->second;
    if (item.kind == VerdictFeed::Item::ended) {
        if (entry.flows <= 1) return erase(place);
        --entry.flows;
        return;
    }
    if (item.kind == VerdictFeed::Item::given) ++entry.flows;
    if (std::exchange(entry.verdict, item.verdict) != item.verdict) changes_.verdicts.push_back(item.verdict);
    review(entry);
}

void VerdictBook::follow(const RuleSet& rules) {
    std::vector<Rule> releases;
    std::vector<uint32_t> blocking;
    for (const Rule& rule : rules.rules) {
        if (rule.action == Action::release) releases.push_back(rule);
        if (rule.blocks_on_content()) blocking.push_back(rule.digest);
    }
    if (releases.empty() && releases_.empty() && blocking == blocking_rules_) return;
    address_orders_ = releases.empty() ? AddressOrders() : rules.address_orders;
    releases_ = std::move(releases);
    blocking_rules_ = std::move(blocking);
    for (auto& [name, entry] : entries_) review(entry);
}

bool VerdictBook::erase_if_unclaimed(const FlowName& name) {
    const auto place = entries_.find(name);
    if (place == entries_.end() || place->second.flows != 0) return false;
    erase(place);
    return true;
}

size_t VerdictBook::release_if(const std::function<bool(const StoredVerdict&)>& applies) {
    if (earlier_ == nullptr) return 0;
    size_t freed = 0;
    for (const auto& [name, entry] : earlier_->entries()) {
        if (!applies(entry.verdict)) continue;
        auto expected = EarlierVerdicts::Standing::holds;
        if (!entry.standing.compare_exchange_strong(expected, EarlierVerdicts::Standing::released)) continue;
        if (erase_if_unclaimed(name)) ++freed;
    }
    return freed;
}

// As for a running flow, a release leaves what a rule blocks.
size_t VerdictBook::release(const Filter& filter) {
    return release_if([&filter](const StoredVerdict& verdict) {
        return verdict.rule == 0 && filter.matches(FilterInput(verdict.name));
    });
}

size_t VerdictBook::allow(const Allowance& allowance) {
    return release_if([&allowance](const StoredVerdict& verdict) {
        if (verdict.blocked_by_command || verdict.rule != 0) return false;
        return verdict.had_drop && verdict.sid == allowance.sid() && allowance.covers(verdict.name);
    });
}

void VerdictBook::expire(Nanoseconds now) {
    if (earlier_ == nullptr || now < next_expiry_) return;
    next_expiry_ = UINT64_MAX;
    for (const auto& [name, entry] : earlier_->entries()) {
        if (entry.until <= now) {
            erase_if_unclaimed(name);
        } else {
            next_expiry_ = std::min(next_expiry_, entry.until);
        }
    }
    if (next_expiry_ == UINT64_MAX) earlier_.reset();
}

VerdictBook::Changes VerdictBook::take_changes() {
    return std::exchange(changes_, {});
}

std::vector<StoredVerdict> VerdictBook::verdicts() const {
    std::vector<StoredVerdict> all;
    all.reserve(entries_.size());
    for (const auto& [name, entry] : entries_) all.push_back(entry.verdict);
    return all;
}

std::vector<FlowName> VerdictBook::stopped() const {
    std::vector<FlowName> names;
    for (const auto& [name, entry] : entries_) {
        if (entry.is_stopped) names.push_back(name);
    }
    return names;
}

}  // namespace idslb
