#pragma once

#include "datapath/tap_order.hpp"

namespace idslb {

// Gathers this core's own packets into bursts, and finds their flows with the misses overlapped.
class FlowLookup {
public:
    FlowLookup(RxContext& context, FlowKeeper& keeper, Decider& decider, TapOrder& order)
        : context_(context), keeper_(keeper), decider_(decider), order_(order) {}

    // Fill in next() and then keep() it, or add() a finished packet.
    Packet& next() { return packets_[count_]; }
    void keep() {
        hashes_[count_] = context_.flows.hash_of(packets_[count_].parsed.key);
        context_.flows.index().prefetch(hashes_[count_]);
        if (++count_ == burst_size) flush();
    }
    void add(const Packet& packet) {
        next() = packet;
        keep();
    }

    void flush();

private:
    void decide_slowly(const Packet& packet, uint64_t hash);

    RxContext& context_;
    FlowKeeper& keeper_;
    Decider& decider_;
    TapOrder& order_;
    size_t count_ = 0;
    std::array<uint64_t, burst_size> hashes_{};
    std::array<Packet, burst_size> packets_{};
};

}  // namespace idslb
