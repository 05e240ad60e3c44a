/* What a polling thread reports of its work. Only the appliance and the client library know this, so it is
 * not installed. */
#ifndef IDSLB_LOAD_H
#define IDSLB_LOAD_H

#include <stdint.h>

/* The quickest of so many batches is a sample of what a batch costs at least. */
#define IDSLB_BATCHES_IN_A_ROUND 16

/* Totals that only grow, and that may wrap. All times but `stalled_ns` are CPU time. */
struct __attribute__((aligned(64))) idslb_load {
    uint64_t batches;
    uint64_t packets;
    uint64_t batch_ns;
    uint64_t squares;     /* of each batch's packets */
    uint64_t products;    /* of each batch's packets and its time */
    uint64_t quickest_ns; /* of each round of batches */
    uint64_t upkeep_ns;   /* work outside any batch, such as ending flows */
    uint64_t stalled_ns;  /* in a batch, but descheduled or blocked */
};

#endif
