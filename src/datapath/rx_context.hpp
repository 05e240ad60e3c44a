#pragma once

#include "datapath/counters.hpp"
#include "datapath/queue_map.hpp"
#include "datapath/snapshot.hpp"

namespace idslb {

// Where and when an RX core is. Its stages read this, and only the Receiver changes it.
struct RxContext {
    const QueueMap& queue_map;
    Counters& counters;
    const Snapshot* settings;
    const Nanoseconds& now;  // monotonic
    uint8_t thread;
};

}  // namespace idslb
