/* SPDX-License-Identifier: GPL-2.0-only */
#include "internals/lane/lane.h"

/* A signature has a few possible places. A newcomer takes the one that has held back least. */
static struct idslb_held_signature* place_of(struct idslb_lane_counters* counters, struct hold hold) {
    enum { places = 8 };
    struct idslb_held_signature* least = NULL;
    for (uint32_t i = 0; i < places; ++i) {
        struct idslb_held_signature* place =
            &counters->signatures[(hold.sid * places + hold.sid / places + i) % IDSLB_HELD_SIGNATURES];
        if (place->sid == hold.sid && place->hold == hold.reason) return place;
        if (least == NULL || place->bytes < least->bytes) least = place;
    }
    *least = (struct idslb_held_signature){.sid = hold.sid, .hold = hold.reason};
    return least;
}

void count_frame(struct idslb_lane_counters* counters, struct hold hold, uint32_t bytes) {
    if (hold.reason == IDSLB_HOLD_NONE) {
        ADD(counters->packets, 1);
        ADD(counters->bytes, bytes);
        return;
    }
    ADD(counters->held_bytes[hold.reason], bytes);
    if (hold.sid == 0) return;
    struct idslb_held_signature* place = place_of(counters, hold);
    ADD(place->bytes, bytes);
}

void count_short_packet(struct idslb_lane_counters* counters) {
    ADD(counters->short_packets, 1);
}

void count_mismatch(struct idslb_lane_counters* counters) {
    ADD(counters->mismatches, 1);
}
