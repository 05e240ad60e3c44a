#pragma once

#include "datapath/flows/exempter.hpp"
#include "datapath/tx/rejecter.hpp"
#include "datapath/workers/dispatcher.hpp"

namespace idslb {

// Ends packets in flight: by the worker's verdict, or by the failure policy when none will come.
class VerdictHandler {
public:
    VerdictHandler(RxContext& context, Dispatcher& dispatcher, Exempter& exempter)
        : context_(context), dispatcher_(dispatcher), exempter_(exempter) {}

    // Returns whether any verdict came.
    bool poll();

    // Stops waiting for a worker that may still be running. Its packets leave as copies, and the
    // originals stay in flight, because it could yet read or rewrite them.
    void give_up(Channel& channel, Channel::State state);

    // Takes everything back from a worker whose process has exited.
    void reclaim(Channel& channel);

    uint64_t in_flight() const;
    uint64_t received_at_flow_verdict = 0;  // in a replay

private:
    bool collect(Channel& channel);
    uint32_t pass_plain(Channel& channel, uint32_t most);
    void complete_unusual(Channel& channel, const InFlight& held, const idslb_verdict& verdict);
    Disposition disposition_of_drop(FlowId id, const idslb_verdict& verdict);
    FlowId flow_of(const InFlight& held) const;
    Disposition disposition_without_verdict(Channel& channel, const InFlight& held);
    void end_flight(Channel& channel, const InFlight& held);

    RxContext& context_;
    Dispatcher& dispatcher_;
    Exempter& exempter_;
    Rejecter rejecter_{context_};
};

}  // namespace idslb
