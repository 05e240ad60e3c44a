#pragma once

#include "datapath/workers/dispatcher.hpp"
#include "datapath/flows/offload_link.hpp"

namespace idslb {

// Starts and ends the entries of an RX core's flow table.
class FlowKeeper {
public:
    FlowKeeper(RxContext& context, Lender& lender, OffloadLink& offload)
        : context_(context), lender_(lender), offload_(offload) {}

    // Returns no_flow if the table has no room.
    FlowId start(const Packet& packet, uint64_t hash);

    // Replaces an entry whose addresses and ports now carry a new connection. `packet` is its SYN or SYN-ACK.
    FlowId restart(FlowId old, const Packet& packet, uint64_t hash);

    void place(FlowId id, const ParsedPacket& packet);
    void end(FlowId id);

    // Call every millisecond or so. Goes round the table in about two seconds.
    void age(Nanoseconds elapsed);

private:
    bool predates_us(const ParsedPacket& packet) const;

    RxContext& context_;
    Lender& lender_;
    OffloadLink& offload_;
    FlowId cursor_ = 0;
};

}  // namespace idslb
