#include "datapath/workers/flow_sampler.hpp"

namespace idslb {
namespace {

std::optional<FlowName> inspected_flow_of(const InFlight& record, const FlowTable& flows) {
    if (record.flow == no_flow) return std::nullopt;
    // The entry may have gone to another flow since.
    if (!flows.still_holds(record.flow, record.flow_hash)) return std::nullopt;
    if (flows[record.flow].state != FlowState::inspected) return std::nullopt;
    return flows.name(record.flow);
}

}  // namespace

void FlowSampler::look(Channel& channel, const FlowTable& flows) {
    const uint32_t now = channel.next_sequence();
    // The sequence starts again for a new worker.
    packets_ = static_cast<uint32_t>(std::max(static_cast<int32_t>(now - sequence_.value_or(now)), 0));
    sequence_ = now;
    const uint32_t on_record = std::min(packets_, channel.quota());
    picks_ = std::min(on_record, most_picks);
    for (uint32_t pick = 0; pick < picks_; ++pick) {
        // A fixed stride could keep meeting the same one of several flows that take turns.
        const auto back = static_cast<uint32_t>((pick * on_record + chance_() % on_record) / picks_);
        flows_[pick] = inspected_flow_of(channel.record(channel.in_flight() - 1 - back), flows);
    }
}

void FlowSampler::add_samples(std::vector<FlowSample>& samples, uint8_t core, uint8_t slot) const {
    for (uint32_t pick = 0; pick < picks_; ++pick)
        samples.push_back({core, slot, static_cast<double>(packets_) / picks_, flows_[pick]});
}

}  // namespace idslb
