#pragma once

#include "datapath/lender.hpp"

namespace idslb {

// Starts and ends the entries of an RX core's flow table.
class FlowKeeper {
public:
    FlowKeeper(RxContext& context, Lender& lender) : context_(context), lender_(lender) {}

    // Returns no_flow if the table has no room.
    FlowId start(const Packet& packet, uint64_t hash);

    // Replaces an entry whose addresses and ports now carry a new connection. `syn_ack` proves that.
    FlowId restart(FlowId old, const Packet& syn_ack, uint64_t hash);

    void place(FlowId id, const ParsedPacket& packet);
    void end(FlowId id);

    // Call every millisecond or so. Goes round the table in about two seconds.
    void age(Nanoseconds elapsed);

private:
    RxContext& context_;
    Lender& lender_;
    FlowId cursor_ = 0;
};

}  // namespace idslb
