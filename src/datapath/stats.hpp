#pragma once

#include <numeric>
#include <vector>

#include "datapath/counters.hpp"
#include "datapath/workers/channel.hpp"
#include "flow/flow_table.hpp"
#include "idslb/load.h"
#include "rules/rule_set.hpp"

namespace idslb {

// For a count that may have started again, as a slot's does when another process takes it.
inline uint64_t growth(uint64_t before, uint64_t now) {
    return now >= before ? now - before : now;
}

// One slot, summed over the RX cores.
struct SlotStats {
    uint64_t inspected = 0;
    uint64_t bytes = 0;
    uint64_t missed = 0;
    uint64_t in_flight = 0;
    bool frozen = false;
    bool cut_off = false;
    bool open = false;

    static SlotStats of(const Channel& channel) {
        return {channel.inspected,
                channel.bytes,
                channel.missed,
                channel.awaits_only_a_notice() ? 0 : channel.in_flight(),
                channel.state() == Channel::State::frozen,
                channel.state() == Channel::State::cut_off,
                channel.is_open()};
    }
    SlotStats& operator+=(const SlotStats& other) {
        return *this = {inspected + other.inspected, bytes + other.bytes,    missed + other.missed,
                        in_flight + other.in_flight, frozen || other.frozen, cut_off || other.cut_off,
                        open || other.open};
    }
};

// The whole packet path's counters. `received` equals the dispositions plus `in_flight`.
struct Stats {
    Counters counters;
    uint64_t received = 0;
    uint64_t in_flight = 0;
    FlowStats flows;
    std::vector<SlotStats> slots;
    std::array<RuleCount, rule_ids> rules{};
    std::vector<idslb_load> core_loads;
    std::vector<idslb_load> slot_loads;  // of all the workers that ever sat there

    uint64_t received_bytes() const {
        return std::accumulate(counters.received_bytes.begin(), counters.received_bytes.end(), uint64_t{0});
    }
    uint64_t bytes_of(Outcome outcome) const {
        const auto* first = &counters.disposition_bytes[Disposition(outcome).index()];
        return std::accumulate(first, first + Disposition::causes, uint64_t{0});
    }
};

}  // namespace idslb
