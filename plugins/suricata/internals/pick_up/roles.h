/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Tells the client from the server by what they send, where a flow's start was missed. */
#ifndef IDSLB_ROLES_H
#define IDSLB_ROLES_H

#include "internals/internals.h"

enum role { UNKNOWN_ROLE, CLIENT, SERVER, EITHER };

struct recognition {
    enum role role; /* of the sender */
    AppProto protocol;
    /* Otherwise a probe for one of its ports took it, and some of those take nearly anything. */
    bool is_by_pattern;
};

static inline unsigned sender_in_hand(void) {
    return (inspection.descriptor->flags & IDSLB_FROM_END_1) != 0 ? 1 : 0;
}

static inline unsigned client_by_appliance(void) {
    return (inspection.descriptor->flags & IDSLB_CLIENT_IS_END_1) != 0 ? 1 : 0;
}

/* Whether a parser could start with this data from the packet's sender. */
struct recognition recognise(const Packet* packet, const uint8_t* data, uint32_t size);
/* For a UDP packet with its flow locked. Suricata takes whoever sends first for the client. */
void turn_round_if_answer(Packet* packet);

#endif
