#pragma once

#include <atomic>
#include <vector>

#include "base/pinned.hpp"
#include "flow/flow.hpp"
#include "flow/stored/stored_verdict.hpp"

namespace idslb {

// Carries verdicts and their ends from one RX core to the control thread, on a ring. The core never waits and
// allocates nothing. The ring keeps room for the end of each verdict that it has carried, so none is lost.
class VerdictFeed : Pinned {
public:
    struct Item {
        enum Kind : uint8_t { given, changed, ended };

        Kind kind;
        StoredVerdict verdict;
    };

    // At most `quota` of the table's `flows` have a verdict in the feed at once.
    VerdictFeed(uint32_t flows, size_t quota);

    // ---- For the core ----

    bool has(FlowId id) const { return standing_ + unstored() != 0 && told_[id] != 0; }
    // Adds an item if this is news. A flow's `sid` can only change to 0, and its `rule` only after an end.
    void tell(FlowId id, const StoredVerdict& verdict);

    // ---- For the control thread ----

    void take(std::vector<Item>& items);
    // How often a verdict found no room.
    uint64_t left_out() const { return left_out_.load(std::memory_order_relaxed); }
    // The flows that have such a verdict now.
    size_t unstored() const { return unstored_.load(std::memory_order_relaxed); }

private:
    bool has_room(Item::Kind kind, const StoredVerdict& verdict) const;

    size_t quota_;
    size_t standing_ = 0;
    std::vector<uint8_t> told_;  // by flow, a summary of its last item; 0 if it has no verdict here
    std::vector<Item> ring_;
    std::atomic<uint64_t> added_ = 0;
    std::atomic<uint64_t> taken_ = 0;
    std::atomic<uint64_t> left_out_ = 0;
    std::atomic<size_t> unstored_ = 0;
};

}  // namespace idslb
