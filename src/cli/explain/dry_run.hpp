#pragma once

#include <set>

#include "flow/state_machine.hpp"

namespace idslb {

// Puts a capture's packets through the flow state machine, with a worker that passes everything. Also
// reads each flow's server name, which the machine does only where a rule asks.
class DryRun final : FlowHost {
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
    Dispatch dispatch(uint8_t slot, const DispatchOptions& options) override;
    void count_missed(uint8_t /*slot*/) override {}
    void disown(uint8_t /*slot*/, FlowId /*id*/) override {}
    bool announce_end(uint8_t /*slot*/, FlowId /*id*/) override { return false; }
    void note_new_flow() override {}
    void note_change(FlowId /*id*/, FlowState /*before*/, RuleId /*rule*/) override {}
    void note_closing(FlowId /*id*/) override {}
    void withdraw_from_nic(FlowId /*id*/) override {}

    FlowPolicy policy_;
    std::vector<Flow> memory_;
    FlowStateMachine machine_;
    DispatchedPacket dispatched_;
    Nanoseconds last_aged_ = 0;
    ReaderPool readers_{0};
    std::set<std::string, std::less<>> names_;
    uint32_t flows_ = 0;
};

}  // namespace idslb
