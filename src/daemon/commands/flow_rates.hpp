#pragma once

#include <deque>

#include "daemon/flow_scanner.hpp"

namespace idslb {

// Each flow's present rate, from its bytes at two scans. The packet path does nothing for it, and it holds
// memory only while somebody is watching.
class FlowRates : Pinned {
public:
    explicit FlowRates(EventLoop& loop) : loop_(loop) {}

    // Call before each scan. The first has nothing to compare with, and finds every rate 0.
    void start_scan();
    uint64_t bits_per_second(const ScannedFlow& scanned, uint64_t bytes);

private:
    struct Sample {
        uint64_t bytes = 0;
        uint32_t flow_hash = 0;
        uint32_t milliseconds = 0;  // since the watching began; 0 if there is no sample
    };

    uint32_t now() const { return static_cast<uint32_t>((monotonic_time() - began_) / millisecond) + 1; }

    EventLoop& loop_;
    std::vector<std::deque<Sample>> samples_;  // by core and flow
    Nanoseconds began_ = 0;
    uint32_t this_scan_ = 0;
    uint32_t last_scan_ = 0;
    uint32_t time_ = 0;
    unsigned until_clock_read_ = 0;
    EventLoop::Subscription forgetting_;
};

}  // namespace idslb
