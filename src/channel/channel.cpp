#include "channel/channel.hpp"

#include <rte_ring_peek_zc.h>

namespace idslb {

// An rte_ring's slots follow its header, and its indexes start at 0 as our sequence numbers do.
// So descriptors are written in place, and publishing only moves the ring's indexes.
Channel::Channel(idslb_channel& shared, rte_ring* descriptors, rte_ring* verdicts, uint32_t ring_size,
                 uint32_t quota)
    : mask_(ring_size - 1),
      slots_(reinterpret_cast<idslb_descriptor*>(descriptors + 1)),
      loans_(ring_size),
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
    relaxed_below_ = state == State::open ? quota_ / 2 : 0;
    if (state == State::open || state == State::frozen) return;
    generation_ = 0;
    publish();
    __atomic_store_n(&shared_->closed, 1, __ATOMIC_RELEASE);
}

void Channel::set_quota(uint32_t quota) {
    quota_ = quota;
    relaxed_below_ = is_open() ? quota / 2 : 0;
}

void Channel::close() {
    set_state(State::closed);
    lent_ = published_ = answered_ = fragments = openings = 0;
    overloaded = draining = false;
    timed_since_ = 0;
}

void Channel::publish() {
    if (!has_unpublished()) return;
    // A worker that has damaged the ring gets nothing more, and is then given up on as frozen.
    rte_ring_zc_data ignored;
    const unsigned count = rte_ring_enqueue_zc_bulk_elem_start(descriptor_ring_, sizeof *slots_,
                                                               lent_ - published_, &ignored, nullptr);
    if (count != 0) rte_ring_enqueue_zc_elem_finish(descriptor_ring_, count);
    published_ = lent_;
}

}  // namespace idslb
