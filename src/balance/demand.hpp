#pragma once

#include "base/clock.hpp"
#include "idslb/load.h"

namespace idslb {

idslb_load load_between(const idslb_load& before, const idslb_load& now);

// The CPU time in which a thread had work.
inline Nanoseconds busy_time(const idslb_load& load) {
    return load.batch_ns + load.upkeep_ns;
}

// The share of its working time for which a thread was descheduled or blocked.
double stalled_share(const idslb_load& load);

// What a thread's traffic would take if it came in full batches, as it does at the thread's limit. So this
// grows in step with the traffic, which the busy time does not.
struct Demand {
    double cpu = 0;   // a share of one CPU
    double time = 0;  // a share of the thread's time: the same, and the stalls in the middle of its work

    Demand operator+(const Demand& other) const { return {cpu + other.cpu, time + other.time}; }
    Demand operator*(double factor) const { return {cpu * factor, time * factor}; }
};

Demand demand_of(const idslb_load& load, Nanoseconds elapsed);

}  // namespace idslb
