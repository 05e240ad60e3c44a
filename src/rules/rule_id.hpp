#pragma once

#include <bitset>

#include "config/bypass_settings.hpp"

namespace idslb {

// Names a rule or a timed order in flow entries and counters. It stays the same across a reload.
using RuleId = uint16_t;
inline constexpr RuleId no_rule = 0;
// The ids of [[rule]] entries are below this, because a flow keeps one in ten bits. The rest are for orders.
inline constexpr RuleId first_order_id = 1024;
inline constexpr size_t rule_ids = 1536;
using RuleIdSet = std::bitset<first_order_id>;

struct RuleCount {
    uint64_t hits = 0;  // flows
    uint64_t packets = 0;
    uint64_t bytes = 0;

    void add(uint64_t more_packets, uint64_t more_bytes) {
        packets += more_packets;
        bytes += more_bytes;
    }
    RuleCount& operator+=(const RuleCount& other) {
        return *this = {hits + other.hits, packets + other.packets, bytes + other.bytes};
    }
};

}  // namespace idslb
