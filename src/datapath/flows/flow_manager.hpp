#pragma once

#include "datapath/flows/offload_link.hpp"
#include "datapath/workers/dispatcher.hpp"

namespace idslb {

// Starts and ends the entries of an RX core's flow table.
class FlowManager {
public:
    FlowManager(RxContext& context, Dispatcher& dispatcher, OffloadLink& offload)
        : context_(context), dispatcher_(dispatcher), offload_(offload) {}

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
    Dispatcher& dispatcher_;
    OffloadLink& offload_;
    FlowId cursor_ = 0;
};

}  // namespace idslb
