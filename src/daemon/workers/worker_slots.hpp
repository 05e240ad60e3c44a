#pragma once

#include "datapath/datapath.hpp"

namespace idslb {

using Slots = std::vector<uint8_t>;

// The packet path, as the worker manager sees it.
class WorkerSlots : Pinned {
public:
    using ConnectionCounts = std::array<uint64_t, 256>;  // by slot

    virtual ~WorkerSlots() = default;

    virtual unsigned count() const = 0;
    virtual std::vector<SlotStats> read() = 0;
    // Of the connections that still need their worker. It calls back from the event loop.
    virtual void count_connections(std::function<void(const ConnectionCounts&)> done) = 0;

    virtual void send_new_flows_to(const Slots& slots) = 0;
    virtual void share_budget(size_t slots_taken) = 0;
    virtual void reset_counts(const Slots& slots) = 0;

    // A slot's life: prepare, open, perhaps drain and leave or be cut off, and reclaim after the exit.
    virtual idslb_welcome prepare(unsigned instance, const Slots& slots) = 0;
    // Has the flow table keep flows as the worker says that it does.
    virtual void follow(unsigned instance, const idslb_report& readiness) = 0;
    virtual void open(uint8_t slot) = 0;
    virtual void probe(const Slots& slots) = 0;
    virtual void drain(const Slots& slots) = 0;
    virtual void leave(uint8_t slot) = 0;
    virtual void cut_off(const Slots& slots) = 0;
    virtual void reclaim(const Slots& slots) = 0;
};

}  // namespace idslb
