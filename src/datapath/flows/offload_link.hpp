#pragma once

#include "datapath/rx_context.hpp"
#include "datapath/tx/copy_fanout.hpp"
#include "flow/state_machine.hpp"
#include "offload/messages.hpp"

namespace idslb {

// An RX core's side of hardware offload. Without `rings` it does nothing.
class OffloadLink {
public:
    static constexpr size_t max_held = budget::held_for_withdrawal;

    OffloadLink(const RxContext& context, FlowStateMachine& flows, uint32_t capacity, OffloadRings* rings,
                const CopyFanout& copies);

    // For each packet of a bypassed or blocked flow, once it is counted.
    void note_packet(const Packet& packet, FlowId id, const Flow& flow) {
        if (rings_ != nullptr && flow.counters.packets[packet.parsed.direction] % packets_per_sample == 0)
            [[unlikely]]
            sample(packet, id);
    }
    void note_new_flow(const Packet& packet);
    void note_closing(FlowId id);

    // The flow loses its mark `offloaded` once its rules are out of the NICs.
    void withdraw(FlowId id) { to_withdraw_.push_back(id); }
    // Keeps a SYN back until then. False if too many wait.
    bool hold_until_withdrawn(const Packet& packet, FlowId id);

    // Returns the packets that may go on now. They are valid until the next call.
    std::span<const Packet> poll();
    size_t held() const { return held_.size(); }

private:
    void sample(const Packet& packet, FlowId id);
    void take(const OffloadEvent& events);

    const RxContext& context_;
    FlowStateMachine& flows_;
    OffloadRings* rings_;
    const CopyFanout& copies_;
    uint32_t tagged_links_ = 0;
    std::vector<FlowId> to_withdraw_;  // no more than are pinned
    std::vector<std::pair<FlowId, Packet>> held_;
    std::vector<Packet> released_;
};

}  // namespace idslb
