/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Finds where a parser can start on a connection that was picked up. A turn is what one end sends after
 * it has heard from the other, and so the likely start of a message. */
#ifndef IDSLB_TURNS_H
#define IDSLB_TURNS_H

#include "internals/pick_up/roles.h"

/* More than any of Suricata's patterns for a protocol needs. */
#define OPENING_BYTES 32

struct turn {
    bool has_begun;
    bool is_undecided; /* too little of it has come to tell its protocol */
    uint8_t size;      /* of `opening` */
    uint32_t start;    /* its first sequence number */
    uint32_t ack;      /* what its sender had heard by then */
    uint8_t opening[OPENING_BYTES];
};

/* One for each picked-up flow. The arrays go by the appliance's numbers for the ends. */
struct conversation {
    struct turn turns[2];
    uint32_t latest_ack[2];
    bool has_sent_ack[2];
    unsigned client;
    bool knows_protocol;     /* by a pattern in its data */
    bool has_hole;           /* the session has missed data */
    bool began_at_request;   /* and so its parser has seen whole messages only */
    uint8_t bytes_to_resend; /* of the sender's opening, if a session starts at the packet in hand */
};

/* Call before the flow lookup, with the flow that it would find. */
bool should_start_over(Packet* packet, Flow* flow);
/* Call after it. NULL without memory. */
struct conversation* conversation_of(Packet* packet);
/* Whether the stream engine would take the packet's payload. */
bool has_usable_payload(Packet* packet);

#endif
