#pragma once

#include <cstring>
#include <vector>

#include "base/pinned.hpp"
#include "flow/flow_index.hpp"

namespace idslb {

struct FlowStats {
    std::array<uint64_t, 6> by_state{};  // indexed by FlowState
    uint64_t openings = 0;               // and blocked flows past their quota
    uint64_t offloaded = 0;
    uint64_t created = 0;
    uint64_t openings_evicted = 0;
};

// One RX core's flows, in memory that the caller provides. Not rte_hash, which costs three cache
// misses a lookup where this costs two, and cannot age entries or keep a quota of openings.
class FlowTable : Pinned {
public:
    static size_t bytes_for(uint32_t capacity);

    // `zeroed` is aligned to a cache line.
    FlowTable(std::span<std::byte> zeroed, uint32_t capacity, const KeyedHash& secret);

    Flow& operator[](FlowId id) { return flows_[id]; }
    const Flow& operator[](FlowId id) const { return flows_[id]; }
    FlowExtra& extra(FlowId id) { return extras_[id]; }
    const FlowExtra& extra(FlowId id) const { return extras_[id]; }
    // For guesses. While few flows are tracked it is a small one, which stays in the caches and the TLB.
    const FlowIndex& index() const { return high_ids_ == 0 ? low_index_ : index_; }
    const KeyedHash& secret() const { return secret_; }
    FlowName name(FlowId id) const;
    uint64_t hash_of(const FlowKey& key) const { return key.hash(secret_); }

    bool is(FlowId id, const FlowKey& key, const Ipv6Pair& ipv6) const {
        return flows_[id].key == key &&
               (!key.is_ipv6() || std::memcmp(&extras_[id].ipv6, &ipv6, sizeof ipv6) == 0);
    }
    FlowId find(uint64_t hash, const FlowKey& key, const Ipv6Pair& ipv6) const {
        return index_.find(hash, [&](FlowId id) { return is(id, key, ipv6); });
    }

    // Whether an id that was noted earlier, with the low half of its hash, is still that flow.
    bool still_holds(FlowId id, uint32_t hash) const {
        return id != no_flow && is_live(flows_[id]) && static_cast<uint32_t>(hash_of(flows_[id].key)) == hash;
    }
    static bool is_live(const Flow& flow) {
        return flow.state != FlowState::unused && flow.state != FlowState::retired;
    }

    // A new flow is an inspected opening. Openings have a quarter of the table, and evict only each
    // other. Returns no_flow if there is no room.
    FlowId insert(uint64_t hash, const FlowKey& key, const Ipv6Pair& ipv6);
    void mark_established(FlowId id);
    void set_state(FlowId id, FlowState state, Cause cause);
    void set_offloaded(FlowId id, bool offloaded);

    // Ending a flow takes two steps, so that a worker can read its counters in between.
    void retire(FlowId id);
    void release(FlowId id);

    uint32_t capacity() const { return static_cast<uint32_t>(flows_.size()); }
    FlowId end() const { return never_used_; }  // no id from here on is in use
    bool crowded() const { return stats_.by_state[0] < capacity() / 8; }
    const FlowStats& stats() const { return stats_; }

private:
    static constexpr FlowId low_ids = 24576;

    void classify(FlowId id);
    bool evict_opening();

    std::span<Flow> flows_;
    FlowIndex index_;
    std::vector<FlowIndex::Bucket> low_buckets_;
    FlowIndex low_index_;    // also has the flows with ids below low_ids
    uint32_t high_ids_ = 0;  // the other flows
    std::span<FlowExtra> extras_;
    KeyedHash secret_;
    std::vector<uint64_t> openings_;  // a bit for each id
    FlowId eviction_hand_ = 0;
    FlowId first_free_ = no_flow;  // linked through Flow::key.addresses
    FlowId never_used_ = 0;
    FlowStats stats_;
};

}  // namespace idslb
