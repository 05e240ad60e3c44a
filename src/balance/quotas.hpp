#pragma once

#include <set>

#include "balance/memory_plan.hpp"

namespace idslb {

// How many packets each RX core may have in flight to each slot. A worker's budget goes to the cores that
// have it in their group. Every other core gets a small quota, for the flows that spill over.
class Quotas {
public:
    explicit Quotas(const ChannelShape& shape);

    // A slot keeps these cores until it is given others, so a draining worker keeps its quotas.
    void set_cores(uint8_t slot, const std::set<uint8_t>& cores);
    void set_slots_taken(size_t count) { slots_taken_ = count; }

    // By slot. All shrink alike if the slots that are taken could otherwise hold more than the pool has for
    // them.
    std::vector<uint32_t> of_core(uint8_t core) const;

private:
    ChannelShape shape_;
    std::vector<std::vector<uint32_t>> wanted_;  // by slot and core
    size_t slots_taken_ = 0;
};

}  // namespace idslb
