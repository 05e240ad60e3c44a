#pragma once

#include "daemon/flow_scanner.hpp"
#include "daemon/publisher.hpp"
#include "daemon/workers/worker_slots.hpp"

namespace idslb {

// The slots of the real packet path.
class DatapathSlots final : public WorkerSlots {
public:
    DatapathSlots(Datapath& datapath, Publisher& publisher, FlowScanner& scanner, std::string eal_prefix)
        : datapath_(datapath), publisher_(publisher), scanner_(scanner), eal_prefix_(std::move(eal_prefix)) {}

    unsigned count() const override { return datapath_.shared().shape().slots; }
    std::vector<SlotStats> read() override { return datapath_.read().slots; }
    void count_connections(std::function<void(const ConnectionCounts&)> done) override;

    void send_new_flows_to(const Slots& slots) override { publisher_.set_slots(slots); }
    void share_budget(size_t slots_taken) override { datapath_.share_budget(slots_taken); }
    void reset_counts(const Slots& slots) override { datapath_.reset_counts(slots); }

    idslb_welcome prepare(unsigned instance, const Slots& slots) override;
    void follow(unsigned instance, const idslb_report& readiness) override;
    void open(uint8_t slot) override;
    void probe(const Slots& slots) override { datapath_.probe_slots(slots); }
    void drain(const Slots& slots) override { datapath_.drain_slots(slots); }
    void leave(uint8_t slot) override { datapath_.leave_slot(slot); }
    void cut_off(const Slots& slots) override { datapath_.cut_off_slots(slots); }
    void reclaim(const Slots& slots) override { datapath_.reclaim_slots(slots); }

private:
    Datapath& datapath_;
    Publisher& publisher_;
    FlowScanner& scanner_;
    std::string eal_prefix_;
    uint16_t generation_ = 0;
};

}  // namespace idslb
