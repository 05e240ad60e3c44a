#ifndef IDSLB_BACKOFF_H
#define IDSLB_BACKOFF_H

#include <rte_pause.h>
#include <sched.h>
#include <time.h>

/* How every polling thread, in the appliance and in workers, behaves on a shared CPU: spin, then
 * yield, then sleep for a sixteenth of the time that it has been idle, up to a millisecond. */
static inline void idslb_back_off(unsigned empty_polls) {
    enum { spins = 128, yields = 256, shortest_ns = 20000, longest_ns = 1000000 };
    if (empty_polls < spins) {
        rte_pause();
    } else if (empty_polls < yields) {
        sched_yield();
    } else {
        struct timespec pause = {0, shortest_ns};
        for (unsigned i = yields; i < empty_polls && pause.tv_nsec < longest_ns; ++i)
            pause.tv_nsec += pause.tv_nsec / 16;
        if (pause.tv_nsec > longest_ns) pause.tv_nsec = longest_ns;
        nanosleep(&pause, &pause);
    }
}

/* Where a packet thread and a worker share one CPU, yielding would pass it back and forth for a few
 * packets at a time, and keep it busy at any load. They sleep at once, and then find a batch. */
static inline void idslb_back_off_crowded(unsigned empty_polls) {
    enum { until_a_tenth_of_a_millisecond = 280 };
    idslb_back_off(empty_polls + until_a_tenth_of_a_millisecond);
}

#endif
