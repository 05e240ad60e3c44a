#pragma once

#include <set>

#include "flow/state_machine.hpp"

namespace idslb {

// Puts a capture's packets through the flow state machine, with a worker that passes everything. Also
// reads each flow's server name, which the machine does only where a rule asks.
class DryRun final : WorkerView {
public:
    struct Progress {
        enum Stage : uint8_t { unseen, waiting, reading, done };

        const Rule* rule = nullptr;
        const std::string* server_name = nullptr;
        uint32_t id = 0;
        uint32_t client_start = 0;
        uint16_t slot = 0;
        Stage stage = unseen;
    };

    explicit DryRun(const Settings& settings);

    const Parser& parser() const { return policy_.parser; }
    const RuleSet& rules() const { return policy_.rules; }
    void take(const PacketEvent& packet, Nanoseconds time, bool from_client, Progress& flow);

private:
    RuleId rule_for(const PacketEvent& packet, Nanoseconds time);
    void read_name(const PacketEvent& packet, bool from_client, Progress& flow);

    SlotView view(uint8_t /*slot*/) const override { return {.generation = 1, .open = true}; }
    uint8_t choose_slot(const ParsedPacket& /*packet*/, bool /*with_room*/) const override { return 0; }

    FlowPolicy policy_;
    std::vector<Flow> memory_;
    FlowStateMachine machine_;
    Nanoseconds last_aged_ = 0;
    ReaderPool readers_{0};
    std::set<std::string, std::less<>> names_;
    uint32_t flows_ = 0;
};

}  // namespace idslb
