#pragma once

#include <atomic>
#include <vector>

#include "balance/memory_plan.hpp"
#include "base/clock.hpp"
#include "datapath/workers/channel_memory.hpp"
#include "dpdk/memory.hpp"
#include "idslb/abi.h"
#include "idslb/load.h"

namespace idslb {

// The memory that workers use: one memzone for all channels with their rings and arrays, and one for the
// allowances.
class SharedArea : Pinned {
public:
    using Shape = ChannelShape;

    SharedArea(const Shape& shape, const std::vector<PortSettings>& ports);

    const Shape& shape() const { return shape_; }
    idslb_shared* header() const { return header_; }
    idslb_channel& channel(unsigned slot, unsigned core) const {
        return channels_[size_t{slot} * shape_.cores + core];
    }

    std::span<const idslb_lane_counters> lanes() const { return {lanes_, shape_.slots}; }
    std::span<const idslb_reading_counters> readings() const { return {readings_, shape_.slots}; }
    std::span<const idslb_load> loads() const { return {loads_, shape_.slots}; }
    void add_port_losses(unsigned slot, unsigned link, uint64_t packets) const {
        __atomic_fetch_add(&port_losses_[slot].packets[link], packets, __ATOMIC_RELAXED);
    }

    idslb_allowances& allowances() const {
        return *reinterpret_cast<idslb_allowances*>(allowances_.bytes().data());
    }

    // Empties a slot's rings. Neither a worker nor an RX core may be using them.
    void reset(unsigned slot) const;

    // Whether the thread that sat here has died. Any thread may ask.
    bool has_died(unsigned slot) const;
    // When any RX core last had a verdict from a slot.
    std::atomic<Nanoseconds>& last_heard(unsigned slot) const { return last_heard_[slot]; }

    // By our own record: workers can write to the pointers in the shared channel.
    ChannelMemory memory(unsigned slot, unsigned core) const;

private:
    Shape shape_;
    Memzone zone_;
    Memzone allowances_;
    idslb_shared* header_;
    idslb_lane_counters* lanes_;
    idslb_reading_counters* readings_;
    idslb_port_losses* port_losses_;
    idslb_load* loads_;
    idslb_channel* channels_;
    std::byte* rings_;
    mutable std::vector<std::atomic<Nanoseconds>> last_heard_;
};

}  // namespace idslb
