#pragma once

#include "datapath/flows/flow_classifier.hpp"

namespace idslb {

// Ends packets in flight: by the worker's verdict, or by the failure policy when none will come.
class VerdictHandler {
public:
    VerdictHandler(const RxContext& context, Dispatcher& dispatcher, FlowClassifier& flows, Egress& egress,
                   Rejecter& rejecter)
        : context_(context), dispatcher_(dispatcher), flows_(flows), egress_(egress), rejecter_(rejecter) {}

    // Returns whether any verdict came.
    bool poll();

    // Stops waiting for a worker that may still be running. Its packets leave as copies, and the
    // originals stay in flight, because it could yet read or rewrite them.
    void give_up(Channel& channel, Channel::State state);

    // Takes everything back from a worker whose process has exited.
    void reclaim(Channel& channel);

    uint64_t in_flight() const;
    uint64_t received_at_flow_verdict = 0;  // for a paced port

private:
    bool collect(Channel& channel);
    uint32_t pass_plain(Channel& channel, uint32_t most);
    void complete_unusual(Channel& channel, const InFlight& record, const idslb_verdict& verdict);
    Disposition disposition_without_verdict(Channel& channel, const InFlight& record);
    void end_flight(Channel& channel, const InFlight& record);
    uint8_t slot_of(const Channel& channel) const {
        return static_cast<uint8_t>(&channel - dispatcher_.channels().data());
    }

    const RxContext& context_;
    Dispatcher& dispatcher_;
    FlowClassifier& flows_;
    Egress& egress_;
    Rejecter& rejecter_;
};

}  // namespace idslb
