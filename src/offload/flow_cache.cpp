#include "offload/flow_cache.hpp"

#include <algorithm>

namespace idslb {

namespace {

constexpr Nanoseconds line_up_interval = 100 * millisecond;
constexpr uint32_t idle_seconds = 5;
constexpr Nanoseconds count_delay = 1100 * millisecond;
// A rule that tells us nothing is a lease. So is one that would hide the next connection's SYN.
constexpr Nanoseconds blind_lease = 5 * second;
constexpr Nanoseconds flagless_lease = 30 * second;
constexpr size_t max_candidates = 65536;

uint64_t key_of(uint8_t core, FlowId flow) {
    return uint64_t{core} << 32 | flow;
}

using Ranking = std::vector<std::pair<uint64_t, uint64_t>>;  // weight and key

std::vector<uint64_t> keys_by(Ranking& ranking, auto order) {
    std::ranges::sort(ranking, order);
    std::vector<uint64_t> keys(ranking.size());
    std::ranges::transform(ranking, keys.begin(), &Ranking::value_type::second);
    return keys;
}

}  // namespace

FlowCache::FlowCache(std::vector<NicPort>& ports, std::vector<OffloadRings*> all_rings)
    : ports_(ports), all_rings_(std::move(all_rings)), unsent_(all_rings_.size()), placed_(ports.size()) {}

bool FlowCache::step() {
    now_ = monotonic_time();
    bool worked = take_requests();
    if (now_ >= next_review_) review();
    if (now_ >= next_line_up_) line_up();
    worked |= place_next();  // one at a time, so that a withdrawal never waits for more than one insert
    send_events();
    return worked;
}

bool FlowCache::take_requests() {
    bool worked = false;
    for (size_t core = 0; core < all_rings_.size(); ++core) {
        OffloadRequest request{};
        for (unsigned left = all_rings_[core]->requests.size();
             left != 0 && all_rings_[core]->requests.pop({&request, 1}) != 0; --left) {
            take(static_cast<uint8_t>(core), request);
            worked = true;
        }
    }
    return worked;
}

void FlowCache::take(uint8_t core, const OffloadRequest& request) {
    const uint64_t key = key_of(core, request.flow);
    if (request.kind == OffloadRequest::first_sample)
        entries_.try_emplace(key, Entry{core, request.flow, request.name, request.forward});
    const auto found = entries_.find(key);
    if (found == entries_.end()) return;  // it crossed our event that the flow is gone
    Entry& entry = found->second;
    if (request.kind == OffloadRequest::withdraw ||
        (entry.directions.empty() && entries_.size() > max_entries_))
        return withdraw(entry);
    if (request.kind == OffloadRequest::closing) {
        entry.closes_at = std::min(entry.closes_at, now_ + count_delay);
        return;
    }
    auto direction = std::ranges::find_if(entry.directions, [&](const Direction& each) {
        return each.port == request.port && each.direction == request.direction;
    });
    if (direction == entry.directions.end())
        direction = entry.directions.insert(
            direction, {&entry, request.port, request.direction, request.vlan, request.length});
    direction->default_length = (3 * direction->default_length + request.length) / 4;
    direction->weight += uint64_t{request.length} * packets_per_sample;
    direction->last_active = now_;
}

// A rule that cannot tell VLANs apart is safe only on a link that has none.
bool FlowCache::fits(const Direction& direction) const {
    const NicPort& port = ports_[direction.port];
    const NicAbilities can = port.abilities();
    if (!can.drop || (direction.entry->name.key.is_ipv6() && !can.ipv6)) return false;
    if (direction.entry->forward) return can.hairpin && can.exact;
    return can.exact || (!direction.vlan && std::ranges::none_of(all_rings_, [&](const OffloadRings* rings) {
               return (rings->tagged_links >> port.link() & 1) != 0;
           }));
}

void FlowCache::line_up() {
    Ranking ranking;
    for (const auto& [key, entry] : entries_) {
        for (const Direction& direction : entry.directions) {
            if (!direction.rule.handle && entry.closes_at == UINT64_MAX && fits(direction))
                ranking.emplace_back(direction.weight, key);
        }
    }
    waiting_ = keys_by(ranking, std::less());
    next_line_up_ = now_ + line_up_interval;
}

bool FlowCache::place_next() {
    if (waiting_.empty()) return false;
    const auto found = entries_.find(waiting_.back());
    waiting_.pop_back();
    if (found == entries_.end()) return true;
    Entry& entry = found->second;
    Direction& direction = *std::ranges::max_element(entry.directions, {}, [this](const Direction& each) {
        return each.rule.handle || !fits(each) ? 0 : each.weight + 1;
    });
    NicPort& port = ports_[direction.port];
    if (direction.rule.handle || !fits(direction) || !(port.has_room(now_) || make_room_for(direction)))
        return true;
    direction.rule = port.place({.pattern = FlowPattern::of(entry.name, direction.direction),
                                 .forward = entry.forward,
                                 .exact = port.abilities().exact,
                                 .vlan = direction.vlan,
                                 .age_seconds = port.abilities().age ? idle_seconds : 0,
                                 .age_context = &direction});
    direction.placed_at = direction.last_active = now_;
    return true;
}

// Only a rule with a counter has a known weight. The others make room when their lease ends.
bool FlowCache::make_room_for(const Direction& direction) {
    for (std::vector<uint64_t>& placed = placed_[direction.port]; !placed.empty(); placed.pop_back()) {
        const auto found = entries_.find(placed.back());
        if (found == entries_.end()) continue;
        for (Direction& other : found->second.directions) {
            if (other.port != direction.port || !other.rule.counts) continue;
            if (direction.weight < 4 * other.weight) return false;
            unplace(other);
            return true;
        }
    }
    return false;
}

void FlowCache::review() {
    for (const NicPort& port : ports_) {
        for (void* direction : port.aged()) unplace(*static_cast<Direction*>(direction));
    }
    std::vector<Ranking> rankings(ports_.size());
    max_entries_ = max_candidates;
    for (auto next = entries_.begin(); next != entries_.end();) {
        auto& [key, entry] = *next++;
        bool alive = false;
        for (Direction& direction : entry.directions) {
            direction.weight /= 2;
            if (direction.rule.handle && is_spent(direction)) unplace(direction);
            if (direction.rule.counts && now_ > direction.placed_at + count_delay)
                rankings[direction.port].emplace_back(direction.weight, key);
            max_entries_ += direction.rule.handle ? 1 : 0;
            alive |= direction.rule.handle || now_ < direction.last_active + 2 * second;
        }
        if (!alive || now_ >= entry.closes_at) withdraw(entry);
    }
    for (size_t port = 0; port < ports_.size(); ++port)
        placed_[port] = keys_by(rankings[port], std::greater());
    next_review_ = now_ + second;
}

bool FlowCache::is_spent(Direction& direction) {
    if (!collect(direction) || !fits(direction)) return true;
    const NicAbilities can = ports_[direction.port].abilities();
    if (!can.exact && direction.entry->name.key.is_tcp() && now_ > direction.placed_at + flagless_lease)
        return true;
    if (can.age) return false;
    return direction.rule.counts ? now_ > direction.last_active + idle_seconds * second
                                 : now_ > direction.placed_at + blind_lease;
}

// Returns false if the NIC has lost the rule.
bool FlowCache::collect(Direction& direction) {
    const auto increase = ports_[direction.port].collect(direction.rule, direction.default_length);
    if (increase && increase->packets != 0) {
        unsent_[direction.entry->core].push_back(
            {direction.entry->flow, false, direction.direction, increase->packets, increase->bytes});
        direction.weight += increase->bytes;
        direction.last_active = now_;
    }
    return increase.has_value();
}

// Its weight starts again, so it is placed again only if it is still heavy.
void FlowCache::unplace(Direction& direction) {
    collect(direction);
    ports_[direction.port].remove(direction.rule);
    direction.weight = 0;
}

void FlowCache::withdraw(Entry& entry) {
    for (Direction& direction : entry.directions) unplace(direction);
    unsent_[entry.core].push_back({entry.flow, true});
    entries_.erase(key_of(entry.core, entry.flow));
}

void FlowCache::withdraw_all() {
    while (!entries_.empty()) withdraw(entries_.begin()->second);
}

bool FlowCache::has_unsent_events() const {
    return !std::ranges::all_of(unsent_, &std::deque<OffloadEvent>::empty);
}

void FlowCache::send_events() {
    for (NicPort& port : ports_) port.await_changes();  // a core acts on a flow once it hears of that
    for (size_t core = 0; core < all_rings_.size(); ++core) {
        while (!unsent_[core].empty() && all_rings_[core]->events.push(unsent_[core].front()))
            unsent_[core].pop_front();
    }
}

}  // namespace idslb
