#include "datapath/workers/channel.hpp"
#include "balance/shedding.hpp"

namespace idslb {

Channel::Channel(idslb_channel& shared, rte_ring* descriptors, rte_ring* verdicts, uint8_t* ports,
                 idslb_inner* inners, uint32_t ring_size, uint32_t quota)
    : mask_(ring_size - 1),
      slots_(static_cast<idslb_descriptor*>(idslb_ring_slots(descriptors))),
      ports_(ports),
      inners_(inners),
      verdicts_(static_cast<idslb_verdict*>(idslb_ring_slots(verdicts))),
      in_flight_(ring_size),
      quota_(quota),
      shared_(&shared),
      descriptor_ring_(descriptors),
      verdict_ring_(verdicts) {}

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
    in_share_ = {};
    overloaded = draining = false;
    timed_since_ = 0;
    fair_queue.forget_congestion();
}

void Channel::publish() {
    if (unpublished() == 0) return;
    idslb_ring_move(&descriptor_ring_->prod, enqueued_);
    published_ = enqueued_;
}

}  // namespace idslb
