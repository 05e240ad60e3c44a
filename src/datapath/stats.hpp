#pragma once

#include <vector>

#include "datapath/workers/channel.hpp"
#include "datapath/counters.hpp"
#include "flow/flow_table.hpp"
#include "rules/rule_set.hpp"

namespace idslb {

// One seat, summed over the RX cores.
struct SeatReading {
    uint64_t inspected = 0;
    uint64_t missed = 0;
    uint64_t loans = 0;
    bool frozen = false;
    bool cut_off = false;
    bool open = false;

    static SeatReading of(const Channel& channel) {
        return {channel.inspected,
                channel.missed,
                channel.loans(),
                channel.state() == Channel::State::frozen,
                channel.state() == Channel::State::cut_off,
                channel.is_open()};
    }
    SeatReading& operator+=(const SeatReading& other) {
        return *this = {inspected + other.inspected, missed + other.missed,    loans + other.loans,
                        frozen || other.frozen,      cut_off || other.cut_off, open || other.open};
    }
};

// The whole packet path's counters. `received` equals the fates plus `in_flight`.
struct Readings {
    Counters counters;
    uint64_t received = 0;
    uint64_t in_flight = 0;
    FlowCensus flows;
    std::vector<SeatReading> seats;
    std::array<RuleCount, rule_ids> rules{};
    std::vector<Nanoseconds> busy_times;  // by thread
};

}  // namespace idslb
