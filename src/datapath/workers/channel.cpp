#include "datapath/workers/channel.hpp"

#include <rte_ring.h>

#include "balance/shedding.hpp"

namespace idslb {

Channel::Channel(idslb_channel& shared, const ChannelMemory& memory, uint32_t quota)
    : memory_(memory), in_flight_(memory.mask + 1), quota_(quota), shared_(&shared) {}

void Channel::open(uint16_t generation) {
    generation_ = generation;
    set_state(State::open);
}

void Channel::set_state(State state) {
    state_ = state;
    set_quota(quota_);
    if (state == State::open || state == State::frozen) return;
    generation_ = 0;
    publish();
    __atomic_store_n(&shared_->closed, 1, __ATOMIC_RELEASE);
}

void Channel::set_quota(uint32_t quota) {
    quota_ = quota;
    watermark_ = is_open() ? Shedding::begins_at(quota) : 0;
    follow_congestion();
}

void Channel::close() {
    set_state(State::closed);
    enqueued_ = published_ = answered_ = non_packet_records = 0;
    answers_ = {};
    verdicts_taken_ = 0;
    time_ = 0;
    in_share_ = {};
    overloaded = draining = false;
    timed_since_ = 0;
    fair_queue.forget_congestion();
}

void Channel::publish() {
    if (unpublished() == 0) return;
    memory_.ring->prod.head = enqueued_;
    rte_atomic_store_explicit(&memory_.ring->prod.tail, enqueued_, rte_memory_order_release);
    published_ = enqueued_;
}

uint32_t Channel::plain_passes() const {
    // A count that has gone wrong must pass nothing.
    if (claims_too_much()) return 0;
    const uint32_t waiting = answers_.answered - answered_;
    if (verdicts_taken_ == answers_.listed) return waiting;
    const uint32_t before_listed = memory_.verdicts[verdicts_taken_ & memory_.mask].sequence - answered_;
    // Nor must a listed verdict that is for none of them.
    return before_listed < waiting ? before_listed : 0;
}

std::optional<idslb_verdict> Channel::take_verdict() {
    if (plain_passes() != 0) return idslb_verdict{answered_, IDSLB_PASS, 0, 0, 0};
    if (claims_too_much()) return std::nullopt;
    const idslb_verdict verdict = memory_.verdicts[verdicts_taken_++ & memory_.mask];
    if (verdict.sequence != answered_) return std::nullopt;
    if (verdict.action > IDSLB_DROP) return std::nullopt;
    return verdict;
}

}  // namespace idslb
