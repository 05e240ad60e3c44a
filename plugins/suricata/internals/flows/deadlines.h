/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef IDSLB_DEADLINES_H
#define IDSLB_DEADLINES_H

#include <stdbool.h>
#include <stddef.h>

#include "idslb/abi.h"

/* When to look again at one of the appliance's flows. */
struct deadline {
    uint64_t time_ns;
    const struct idslb_channel* channel;
    uint32_t flow;
};

/* A binary heap, with the earliest first. */
struct deadlines {
    struct deadline* items;
    size_t count;
    size_t room;
};

static inline bool has_due_deadline(const struct deadlines* deadlines, uint64_t now_ns) {
    return deadlines->count != 0 && deadlines->items[0].time_ns <= now_ns;
}

bool add_deadline(struct deadlines* deadlines, struct deadline deadline); /* false without memory */
struct deadline take_earliest_deadline(struct deadlines* deadlines);

#endif
