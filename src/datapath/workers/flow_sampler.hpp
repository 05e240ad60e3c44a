#pragma once

#include <array>
#include <random>
#include <vector>

#include "balance/heavy_flows.hpp"
#include "datapath/workers/channel.hpp"
#include "flow/flow_table.hpp"

namespace idslb {

// Picks some of the packets that one RX core has lately given to one worker. A channel's records outlast
// their verdicts, so the packet path does nothing for it.
class FlowSampler {
public:
    // For a call on the core. The first only notes where the channel stands.
    void look(Channel& channel, const FlowTable& flows);
    // What the last look found.
    void add_samples(std::vector<FlowSample>& samples, uint8_t core, uint8_t slot) const;

private:
    static constexpr uint32_t most_picks = 16;

    std::optional<uint32_t> sequence_;
    uint32_t packets_ = 0;  // between the last two looks
    uint32_t picks_ = 0;
    std::array<std::optional<FlowName>, most_picks> flows_{};
    std::minstd_rand chance_;
};

}  // namespace idslb
