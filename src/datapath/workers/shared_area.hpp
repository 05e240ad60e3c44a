#pragma once

#include <atomic>
#include <vector>

#include "base/clock.hpp"
#include "dpdk/memory.hpp"
#include "idslb/abi.h"

namespace idslb {

// The one memzone that holds every channel and its two rings.
class SharedArea : Pinned {
public:
    struct Shape {
        unsigned seats;
        unsigned cores;
        uint32_t quota;       // loans on one channel
        unsigned full_seats;  // how many can have that quota at once

        uint32_t ring_size() const;
        size_t bytes() const;
    };

    explicit SharedArea(const Shape& shape);

    const Shape& shape() const { return shape_; }
    idslb_shared* header() const { return header_; }
    idslb_channel& channel(unsigned seat, unsigned core) const {
        return channels_[size_t{seat} * shape_.cores + core];
    }

    std::span<const idslb_lane_counters> lanes() const { return {lanes_, shape_.seats}; }

    // Empties a seat's rings. Neither a worker nor an RX core may be using them.
    void reset(unsigned seat) const;

    // Whether the thread that sat here has died. Any thread may ask.
    bool has_died(unsigned seat) const;
    // When any RX core last had a verdict from a seat.
    std::atomic<Nanoseconds>& last_heard(unsigned seat) const { return last_heard_[seat]; }

    // Where a channel's descriptor ring is, by our own record: workers can write to the shared one.
    rte_ring* descriptors(unsigned seat, unsigned core) const;
    rte_ring* verdicts(unsigned seat, unsigned core) const;

private:
    Shape shape_;
    Memzone zone_;
    idslb_shared* header_;
    idslb_lane_counters* lanes_;
    idslb_channel* channels_;
    std::byte* rings_;
    mutable std::vector<std::atomic<Nanoseconds>> last_heard_;
};

}  // namespace idslb
