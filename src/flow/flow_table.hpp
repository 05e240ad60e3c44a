#pragma once

#include <cstring>
#include <memory>
#include <vector>

#include "base/pinned.hpp"
#include "flow/events.hpp"
#include "flow/flow_index.hpp"
#include "flow/stored/verdict_feed.hpp"

namespace idslb {

struct FlowStats {
    std::array<uint64_t, flow_states> by_state{};
    uint64_t half_open = 0;  // and blocked flows past their quota
    uint64_t offloaded = 0;
    uint64_t created = 0;
    uint64_t half_open_evicted = 0;

    uint64_t in(FlowState state) const { return by_state[static_cast<size_t>(state)]; }
};

// One RX core's flows, in memory that the caller provides. Not rte_hash, which costs three cache
// misses a lookup where this costs two, and cannot age entries or keep a quota of half-open flows.
class FlowTable : Pinned {
public:
    static size_t bytes_for(uint32_t capacity);

    // `zeroed` is aligned to a cache line.
    FlowTable(std::span<std::byte> zeroed, uint32_t capacity, const KeyedHash& secret);

    Flow& operator[](FlowId id) { return flows_[id]; }
    const Flow& operator[](FlowId id) const { return flows_[id]; }
    FlowExtra& extra(FlowId id) { return extras_[id]; }
    const FlowExtra& extra(FlowId id) const { return extras_[id]; }
    // The one signature behind all of a flow's drops, or 0. It is set at the first, and is garbage until
    // then.
    uint32_t& dropped_by(FlowId id) { return dropped_by_[id]; }
    const FlowIndex& index() const { return index_; }
    const KeyedHash& secret() const { return secret_; }
    FlowName name(FlowId id) const;
    uint64_t hash_of(const FlowKey& key) const { return key.hash(secret_); }

    bool is(FlowId id, const FlowKey& key, const Ipv6Pair& ipv6) const {
        return flows_[id].key == key && (!key.is_ipv6() || has_addresses(id, ipv6));
    }
    bool has_addresses(FlowId id, const Ipv6Pair& ipv6) const {
        return std::memcmp(&extras_[id].ipv6, &ipv6, sizeof ipv6) == 0;
    }
    // An extra can lie in two cache lines.
    void prefetch_addresses(FlowId id) const {
        __builtin_prefetch(&extras_[id].ipv6.front());
        __builtin_prefetch(&extras_[id].ipv6.back());
    }
    void prefetch_progress(FlowId id) const {
        __builtin_prefetch(&extras_[id].inspected.payload_packets, 1);
        __builtin_prefetch(&extras_[id].server_start, 1);
    }
    FlowId find(uint64_t hash, const FlowKey& key, const Ipv6Pair& ipv6) const {
        return index_.find(hash, [&](FlowId id) { return is(id, key, ipv6); });
    }

    // Whether an id that was noted earlier, with the low half of its hash, is still that flow.
    bool still_holds(FlowId id, uint32_t hash) const {
        return id != no_flow && is_live(flows_[id]) && flows_[id].state != FlowState::alias &&
               static_cast<uint32_t>(hash_of(flows_[id].key)) == hash;
    }
    static bool is_live(const Flow& flow) {
        return flow.state != FlowState::unused && flow.state != FlowState::retired;
    }

    // A new flow is inspected and half-open. Such flows have a quarter of the table, and evict only each
    // other. Returns no_flow if there is no room.
    FlowId insert(uint64_t hash, const FlowKey& key, const Ipv6Pair& ipv6);
    void note_established(FlowId id);
    void set_state(FlowId id, FlowState state, Cause cause);
    void set_offloaded(FlowId id, bool offloaded);

    // Until it is established, a flow in a tunnel can also be found by a key that has any other tunnel.
    void await_other_half(FlowId id);
    FlowId find_other_half(const FlowKey& key, const Ipv6Pair& ipv6) const;
    FlowRef target_of(FlowId alias) const;

    // Ending a flow takes two steps, so that a worker can read its counters in between.
    void retire(FlowId id);
    void release(FlowId id);

    uint32_t capacity() const { return static_cast<uint32_t>(flows_.size()); }
    FlowId end() const { return never_used_; }  // no id from here on is in use
    bool crowded() const { return stats_.by_state[0] < capacity() / 8; }
    const FlowStats& stats() const { return stats_; }

    VerdictFeed* feed = nullptr;  // is told when a flow with a verdict ends

private:
    void stop_awaiting(FlowId id);
    void classify(FlowId id);
    bool evict_half_open();

    std::span<Flow> flows_;
    FlowIndex index_;
    std::span<FlowExtra> extras_;
    KeyedHash secret_;
    std::vector<uint64_t> half_open_;         // a bit for each id
    std::unique_ptr<uint32_t[]> dropped_by_;  // NOLINT(*-avoid-c-arrays): untouched pages take no memory
    FlowId eviction_hand_ = 0;
    FlowId first_free_ = no_flow;  // linked through Flow::key.addresses
    FlowId never_used_ = 0;
    FlowStats stats_;
};

}  // namespace idslb
