/* Measures how much of a polling thread's time is work, in the appliance and in workers.
 *
 * The thread cuts its time into laps by the monotonic clock, which takes no system call. Once in a
 * millisecond it also reads its CPU clock, and the difference is the time for which it was off its CPU. */
#ifndef IDSLB_LOAD_METER_H
#define IDSLB_LOAD_METER_H

#include <stdbool.h>
#include <time.h>

#include "idslb/load.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A lap is a batch of so many packets, or one of these. */
#define IDSLB_EMPTY_POLL 0U
#define IDSLB_REST UINT32_MAX

struct idslb_meter {
    struct idslb_load unsettled; /* by the monotonic clock */
    struct idslb_load* total;    /* others may read it meanwhile */
    uint64_t lap_start;
    uint64_t settled_at;
    uint64_t cpu_time; /* at that moment */
    uint64_t away_ns;  /* idle laps that were long enough to have left the CPU */
    uint64_t quickest_ns;
    unsigned batches_in_round;
};

static inline uint64_t idslb_read_clock(clockid_t clock) {
    struct timespec now = {0, 0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* These three read no clock. The second returns whether it is time for the third. */
void idslb_start_meter(struct idslb_meter* meter, struct idslb_load* total, uint64_t now, uint64_t cpu_time);
bool idslb_note_lap(struct idslb_meter* meter, uint32_t lap, uint64_t now);
void idslb_settle(struct idslb_meter* meter, uint64_t cpu_time);

/* Ends a lap of the calling thread, and returns the time. */
static inline uint64_t idslb_end_lap(struct idslb_meter* meter, uint32_t lap) {
    const uint64_t now = idslb_read_clock(CLOCK_MONOTONIC);
    if (idslb_note_lap(meter, lap, now)) idslb_settle(meter, idslb_read_clock(CLOCK_THREAD_CPUTIME_ID));
    return now;
}

/* Any thread may call this. */
struct idslb_load idslb_read_load(const struct idslb_load* total);

#ifdef __cplusplus
}
#endif

#endif
