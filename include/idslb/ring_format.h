/* How descriptors and answers lie in a channel. Only the appliance and the client library know this, so it
 * is not installed. */
#ifndef IDSLB_RING_FORMAT_H
#define IDSLB_RING_FORMAT_H

#include "idslb/abi.h"

/* A descriptor as it lies in the rte_ring. Its sequence number is its index in the ring. A burst has one
 * time, so the time is put in the channel's `times` only where it differs from the one before. */
struct idslb_ring_entry {
    uint64_t frame;  /* from the lowest bit: address:48 port:5 link:5 depth:5 and IDSLB_HAS_TIME */
    uint64_t packet; /* flow:32 flags:8 length:24 */
};

#define IDSLB_HAS_TIME (1ULL << 63)

/* A notice is told by its having no address. */
static inline struct idslb_ring_entry idslb_pack(const struct idslb_descriptor* descriptor) {
    struct idslb_ring_entry entry;
    entry.frame = (uint64_t)(uintptr_t)descriptor->data | (uint64_t)descriptor->port << 48 |
                  (uint64_t)descriptor->link << 53 | (uint64_t)descriptor->depth << 58;
    entry.packet = descriptor->flow | (uint64_t)descriptor->flags << 32 | (uint64_t)descriptor->length << 40;
    return entry;
}

/* `time_ns` holds the time of the channel's previous descriptor, and is moved on. */
static inline struct idslb_descriptor idslb_unpack(const struct idslb_channel* channel,
                                                   struct idslb_ring_entry entry, uint32_t sequence,
                                                   uint64_t* time_ns) {
    if ((entry.frame & IDSLB_HAS_TIME) != 0) *time_ns = channel->times[sequence & channel->mask];
    struct idslb_descriptor descriptor;
    descriptor.data = (uint8_t*)(uintptr_t)(entry.frame << 16 >> 16); /* NOLINT(performance-no-int-to-ptr) */
    descriptor.time_ns = *time_ns;
    descriptor.length = (uint32_t)(entry.packet >> 40);
    descriptor.sequence = sequence;
    descriptor.flow = (uint32_t)entry.packet;
    descriptor.kind = entry.frame << 16 == 0 ? IDSLB_FLOW_ENDED : IDSLB_PACKET;
    descriptor.flags = (uint8_t)(entry.packet >> 32);
    descriptor.link = (uint8_t)(entry.frame >> 53 & 31);
    descriptor.depth = (uint8_t)(entry.frame >> 58 & 31);
    descriptor.port = (uint8_t)(entry.frame >> 48 & 31);
    return descriptor;
}

/* A worker answers by moving two counts. They are stored as one, so a descriptor is never seen to be answered
 * before its verdict is listed. An answered descriptor with no listed verdict has passed. */
struct __attribute__((aligned(8))) idslb_answers {
    uint32_t answered; /* descriptors */
    uint32_t listed;   /* verdicts in the channel's `verdicts` */
};

/* The action that is listed for a verdict with the wrong sequence number. It cuts the worker off. */
#define IDSLB_OUT_OF_TURN UINT8_MAX

#endif
