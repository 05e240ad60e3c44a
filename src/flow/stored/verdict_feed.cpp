#include "flow/stored/verdict_feed.hpp"

namespace idslb {
namespace {

constexpr uint8_t found_no_room = 0x80;  // no summary has this bit

uint8_t summary_of(const StoredVerdict& verdict) {
    if (verdict.is_empty()) return 0;
    unsigned bits = 0;
    for (const bool fact : {verdict.had_drop, verdict.blocked_by_worker, verdict.blocked_by_command,
                            verdict.is_established, verdict.sid != 0, verdict.rule != 0})
        bits = bits << 1 | (fact ? 1 : 0);
    return static_cast<uint8_t>(bits);
}

}  // namespace

VerdictFeed::VerdictFeed(uint32_t flows, size_t quota) : quota_(quota), told_(flows), ring_(2 * quota) {}

bool VerdictFeed::has_room(Item::Kind kind, const StoredVerdict& verdict) const {
    if (kind == Item::ended) return true;
    const size_t waiting = added_.load(std::memory_order_relaxed) - taken_.load(std::memory_order_acquire);
    const size_t spare = ring_.size() - waiting - standing_;
    if (kind == Item::changed) return spare >= 1;
    // Anyone can forge a packet that is dropped, and a flood of those must leave room for real connections.
    const size_t most = verdict.is_established ? quota_ : quota_ / 2;
    return standing_ < most && spare >= 2;
}

void VerdictFeed::tell(FlowId id, const StoredVerdict& verdict) {
    const uint8_t summary = summary_of(verdict);
    if (told_[id] == found_no_room) {
        told_[id] = 0;
        unstored_.store(unstored() - 1, std::memory_order_relaxed);
    }
    if (summary == told_[id]) return;
    Item::Kind kind = told_[id] == 0 ? Item::given : Item::changed;
    if (summary == 0) kind = Item::ended;
    if (!has_room(kind, verdict)) {
        left_out_.store(left_out() + 1, std::memory_order_relaxed);
        if (kind != Item::given) return;
        told_[id] = found_no_room;
        unstored_.store(unstored() + 1, std::memory_order_relaxed);
        return;
    }
    if (kind == Item::given) ++standing_;
    if (kind == Item::ended) --standing_;
    told_[id] = summary;
    const uint64_t place = added_.load(std::memory_order_relaxed);
    ring_[place % ring_.size()] = {kind, verdict};
    added_.store(place + 1, std::memory_order_release);
}

void VerdictFeed::take(std::vector<Item>& items) {
    const uint64_t end = added_.load(std::memory_order_acquire);
    const uint64_t start = taken_.load(std::memory_order_relaxed);
    if (start == end) return;
    for (uint64_t place = start; place != end; ++place) items.push_back(ring_[place % ring_.size()]);
    taken_.store(end, std::memory_order_release);
}

}  // namespace idslb
