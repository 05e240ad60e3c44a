#pragma once

#include <vector>

#include "base/clock.hpp"

namespace idslb {

// Keeps the queue to a busy worker short, at the cost of the flows that fill it. As in CoDel, only a
// delay that lasts counts. As in a fair queue, a flow within its share of the queue is left alone.
// The queue itself stays first in, first out, because that is the order of the verdicts.
class FairQueue {
public:
    static constexpr Nanoseconds target = 2 * millisecond;
    static constexpr Nanoseconds interval = 100 * millisecond;

    enum class Advice : uint8_t {
        take,
        signal,  // with an ECN mark, or else for TCP with a drop
        refuse,  // the flow is far past its share, so it does not respond to signals
    };

    // A packet has had its verdict after `wait`, and had been last of `backlog` in the queue.
    void note_wait(Nanoseconds wait, uint32_t backlog, Nanoseconds now);
    // A delay has not lasted if the queue ran empty meanwhile.
    void note_empty() { above_since_ = 0; }
    void forget_congestion() { congested_ = false; }
    bool is_congested() const { return congested_; }
    // Whether the queue is congested, or half way to that.
    bool is_delayed(Nanoseconds now) const {
        // The queue may have had no packet since, to show that the delay is over.
        if (now > last_above_ + 2 * interval) return false;
        return congested_ || (above_since_ != 0 && last_above_ - above_since_ >= interval / 2);
    }

    // For a packet with a payload, while the queue is congested.
    Advice judge(uint32_t flow_hash, bool is_tcp, uint32_t in_flight, Nanoseconds now);
    // Returns whether the packet is counted. If so, call leave() at its verdict.
    bool enter(uint32_t flow_hash);
    void leave(uint32_t flow_hash);

private:
    static constexpr uint32_t least_budget = 32;

    // Belongs to one flow while that has packets queued. Another that hashes here passes as light meanwhile.
    struct Bucket {
        Nanoseconds next_signal = 0;
        uint32_t flow_hash = 0;
        uint32_t queued = 0;
    };

    Bucket& bucket_of(uint32_t flow_hash) { return buckets_[flow_hash % buckets_.size()]; }

    std::vector<Bucket> buckets_ = std::vector<Bucket>(512);
    uint32_t active_ = 0;          // buckets with packets queued
    uint32_t budget_ = 128;        // packets that the worker gets through within the target
    uint32_t queued_ = 0;          // in all buckets
    uint64_t queued_squares_ = 0;  // over queued_, the length of the average packet's bucket
    uint64_t backlog_sum_ = 0;
    Nanoseconds wait_sum_ = 0;
    Nanoseconds above_since_ = 0;
    Nanoseconds last_above_ = 0;
    bool congested_ = false;
};

}  // namespace idslb
