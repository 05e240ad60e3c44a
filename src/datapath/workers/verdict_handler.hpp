#pragma once

#include "datapath/flows/exempter.hpp"
#include "datapath/workers/dispatcher.hpp"
#include "datapath/tx/rejecter.hpp"

namespace idslb {

// Ends loans: by the worker's verdict, or by the failure policy when none will come.
class Settler {
public:
    Settler(RxContext& context, Lender& lender, Exempter& exempter)
        : context_(context), lender_(lender), exempter_(exempter) {}

    // Returns whether any verdict came.
    bool poll();

    // Stops waiting for a worker that may still be running. Its packets leave as copies, and the
    // originals stay lent, because it could yet read or rewrite them.
    void give_up(Channel& channel, Channel::State state);

    // Takes everything back from a worker whose process has exited.
    void reclaim(Channel& channel);

    uint64_t in_flight() const;
    uint64_t received_at_flow_verdict = 0;  // in a replay

private:
    bool collect(Channel& channel);
    uint32_t pass_plain(Channel& channel, uint32_t most);
    void settle_unusual(Channel& channel, const Loan& loan, const idslb_verdict& verdict);
    Fate fate_of_drop(FlowId id, const idslb_verdict& verdict);
    FlowId flow_of(const Loan& loan) const;
    Fate fate_without_verdict(Channel& channel, const Loan& loan);
    void end_loan(Channel& channel, const Loan& loan);

    RxContext& context_;
    Lender& lender_;
    Exempter& exempter_;
    Rejecter rejecter_{context_};
};

}  // namespace idslb
