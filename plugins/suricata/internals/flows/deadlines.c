/* SPDX-License-Identifier: GPL-2.0-only */
#include "internals/flows/deadlines.h"

#include <stdlib.h>

bool add_deadline(struct deadlines* deadlines, struct deadline deadline) {
    if (deadlines->count == deadlines->room) {
        const size_t room = 2 * deadlines->room + 64;
        struct deadline* items = realloc(deadlines->items, room * sizeof *items);
        if (items == NULL) return false;
        deadlines->items = items;
        deadlines->room = room;
    }
    size_t at = deadlines->count++;
    while (at != 0 && deadlines->items[(at - 1) / 2].time_ns > deadline.time_ns) {
        deadlines->items[at] = deadlines->items[(at - 1) / 2];
        at = (at - 1) / 2;
    }
    deadlines->items[at] = deadline;
    return true;
}

struct deadline take_earliest_deadline(struct deadlines* deadlines) {
    struct deadline* items = deadlines->items;
    const struct deadline earliest = items[0];
    const struct deadline last = items[--deadlines->count];
    size_t at = 0;
    for (size_t child = 1; child < deadlines->count; child = 2 * at + 1) {
        if (child + 1 < deadlines->count && items[child + 1].time_ns < items[child].time_ns) ++child;
        if (items[child].time_ns >= last.time_ns) break;
        items[at] = items[child];
        at = child;
    }
    items[at] = last;
    return earliest;
}
