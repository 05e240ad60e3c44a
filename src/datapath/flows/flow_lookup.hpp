#pragma once

#include "datapath/rx/tap_order.hpp"

namespace idslb {

// Gathers this core's own packets into bursts, and finds their flows with the misses overlapped.
class FlowLookup {
public:
    FlowLookup(const RxContext& context, FlowClassifier& classifier, TapOrder& order, CopyFanout& fanout)
        : context_(context), classifier_(classifier), order_(order), fanout_(fanout) {}

    // Holds and ageing follow the capture's time in a replay, and the clock otherwise.
    Nanoseconds traffic_time = 0;

    // Fill in the first few of room() and then keep() them, or add() a finished packet.
    Packet* room(size_t wanted) {
        if (count_ + wanted > burst_size) flush();
        return &packets_[count_];
    }
    void keep(size_t count) { count_ += count; }
    void add(const Packet& packet) {
        *room(1) = packet;
        keep(1);
    }
    void flush() {
        if (count_ != 0) decide_all();
    }

private:
    void decide_all();
    void decide_slowly(const Packet& packet, uint64_t hash);

    const RxContext& context_;
    FlowClassifier& classifier_;
    TapOrder& order_;
    CopyFanout& fanout_;
    size_t count_ = 0;

    std::array<Packet, burst_size> packets_{};
};

}  // namespace idslb
