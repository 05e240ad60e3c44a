#pragma once

#include "datapath/rx/duplicates.hpp"
#include "datapath/rx/tap_order.hpp"

namespace idslb {

// Gathers this core's own packets into bursts, and finds their flows. A lookup misses the cache twice, so two
// bursts are under way at once: one's index lines and entries come while the other is decided.
class FlowLookup : Pinned {
public:
    FlowLookup(const RxContext& context, FlowClassifier& classifier, TapOrder& order, CopyFanout& fanout,
               Duplicates& duplicates)
        : context_(context),
          classifier_(classifier),
          order_(order),
          fanout_(fanout),
          duplicates_(duplicates) {}

    // Holds and ageing follow the capture's time in a replay, and the clock otherwise.
    Nanoseconds traffic_time = 0;

    // Fill in the first few of room() and then keep() them, or add() a finished packet.
    Packet* room(size_t wanted) {
        if (filling_->count + wanted > burst_size) advance();
        return &filling_->packets[filling_->count];
    }
    void keep(size_t count) { filling_->count += count; }
    void add(const Packet& packet) {
        *room(1) = packet;
        keep(1);
    }
    // Decides all that was kept.
    void flush() {
        while (filling_->count != 0 || fetching_->count != 0) advance();
    }

private:
    struct Burst {
        std::array<Packet, burst_size> packets;
        std::array<uint64_t, burst_size> hashes;
        std::array<FlowId, burst_size> guesses;
        uint64_t ipv6;  // a bit for each packet
        size_t count;
    };

    void advance();
    void hash(Burst& burst) const;
    uint64_t check_addresses(const Burst& burst) const;
    uint64_t find_traced(const Burst& burst) const;
    void decide_slowly(const Packet& packet, uint64_t hash);

    const RxContext& context_;
    FlowClassifier& classifier_;
    TapOrder& order_;
    CopyFanout& fanout_;
    Duplicates& duplicates_;
    std::array<Burst, 2> bursts_{};
    Burst* filling_ = &bursts_.front();
    Burst* fetching_ = &bursts_.back();
};

}  // namespace idslb
