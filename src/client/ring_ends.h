#ifndef IDSLB_RING_ENDS_H
#define IDSLB_RING_ENDS_H

#include <rte_ring.h>

/* A channel's rings are rte_rings that are filled and read in place: the slots follow the header, and
 * a descriptor's sequence number is its index, and its verdict's. The budget of packets in flight keeps both
 * from filling, so a producer need not fetch the consumer's cache line as rte_ring_enqueue() would. */
static inline void* idslb_ring_slots(struct rte_ring* ring) {
    return ring + 1;
}

static inline void idslb_ring_move(struct rte_ring_headtail* end, uint32_t index) {
    end->head = index;
    rte_atomic_store_explicit(&end->tail, index, rte_memory_order_release);
}

#endif
