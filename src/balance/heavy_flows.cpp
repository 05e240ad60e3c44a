#include "balance/heavy_flows.hpp"

#include <algorithm>
#include <map>

namespace idslb {

HeavyFlows find_heavy_flows(std::span<const FlowSample> samples) {
    constexpr size_t fewest_samples = 64;
    if (samples.size() < fewest_samples) return {};
    HeavyFlows heavy;
    std::map<uint64_t, double> pairs;
    std::map<std::pair<uint64_t, uint64_t>, double> flows;
    for (const FlowSample& sample : samples) {
        heavy.of_all += sample.packets;
        if (!sample.flow) continue;
        const FlowKey& key = sample.flow->key;
        heavy.of_pair = std::max(heavy.of_pair, pairs[key.addresses] += sample.packets);
        const double of_flow = flows[{key.addresses, key.service}] += sample.packets;
        if (of_flow <= heavy.of_flow) continue;
        heavy.of_flow = of_flow;
        heavy.flow = sample.flow;
    }
    return heavy;
}

}  // namespace idslb
