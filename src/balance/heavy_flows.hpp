#pragma once

#include <optional>
#include <span>

#include "packet/flow_key.hpp"

namespace idslb {

// One packet that an RX core gave to a worker.
struct FlowSample {
    uint8_t core;
    uint8_t slot;
    double packets;                // how many it stands for
    std::optional<FlowName> flow;  // none if it had no flow, or that is no longer inspected
};

// The heaviest address pair and flow among some samples, in packets.
struct HeavyFlows {
    double of_all = 0;
    double of_pair = 0;
    double of_flow = 0;
    std::optional<FlowName> flow{};
};

// Finds nothing in so few samples that any one would look heavy.
HeavyFlows find_heavy_flows(std::span<const FlowSample> samples);

}  // namespace idslb
