#include "balance/fair_queue.hpp"

#include <algorithm>

namespace idslb {

void FairQueue::note_wait(Nanoseconds wait, uint32_t backlog, Nanoseconds now) {
    if (now - std::min(now, wait) > last_above_ + 2 * interval) congested_ = false;
    if (wait < target) return note_empty();
    backlog_sum_ += backlog - backlog_sum_ / 8;
    wait_sum_ += wait - wait_sum_ / 8;
    budget_ = std::max(least_budget, static_cast<uint32_t>(backlog_sum_ * target / wait_sum_));
    if (above_since_ == 0) above_since_ = now;
    last_above_ = now;
    congested_ |= now - above_since_ >= interval;
}

FairQueue::Advice FairQueue::judge(uint32_t flow_hash, bool is_tcp, uint32_t in_flight, Nanoseconds now) {
    // A sender needs a round trip to respond, and the queue is most of that on a short path.
    constexpr Nanoseconds between_signals = 4 * target;
    constexpr uint32_t usual_burst = 16;
    if (now > last_above_ + 2 * interval && in_flight == 0) congested_ = false;
    Bucket& bucket = bucket_of(flow_hash);
    const uint32_t share = std::max(budget_ / std::max(active_, 1U), 4U);
    if (in_flight <= budget_ || bucket.flow_hash != flow_hash || bucket.queued < share) return Advice::take;
    // Light flows leave most of their shares unused. The heaviest must not be the one to get that room.
    if (uint64_t{bucket.queued} * queued_ < queued_squares_) return Advice::take;
    // Only TCP is sure to send again, so it alone gets room to respond before it loses more.
    if (is_tcp ? bucket.queued >= 2 * share + usual_burst && in_flight > 2 * budget_
               : bucket.queued >= share + usual_burst)
        return Advice::refuse;
    if (now < bucket.next_signal) return Advice::take;
    bucket.next_signal = now + between_signals;
    return Advice::signal;
}

bool FairQueue::enter(uint32_t flow_hash) {
    Bucket& bucket = bucket_of(flow_hash);
    if (bucket.queued != 0 && bucket.flow_hash != flow_hash) return false;
    ++queued_;
    queued_squares_ += 2 * bucket.queued + 1;
    active_ += bucket.queued++ == 0 ? 1 : 0;
    bucket.flow_hash = flow_hash;
    return true;
}

void FairQueue::leave(uint32_t flow_hash) {
    const uint32_t left = --bucket_of(flow_hash).queued;
    --queued_;
    queued_squares_ -= 2 * left + 1;
    active_ -= left == 0 ? 1 : 0;
}

}  // namespace idslb
