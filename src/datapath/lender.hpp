#pragma once

#include "datapath/rx_context.hpp"

namespace idslb {

// Chooses workers for new flows, and lends packets to them.
class Lender {
public:
    explicit Lender(RxContext& context);

    // The bucket's worker, or while that one is away, the same stand-in for the same key.
    uint8_t choose_seat(const ParsedPacket& packet) const;

    // The channel must have room.
    void lend(uint8_t seat, const Packet& packet, FlowId flow, uint64_t flow_hash, uint8_t flags = 0,
              uint8_t kind = 0) {
        const FlowKey& key = packet.parsed.key;
        if (packet.forwarded) {
            flags |= IDSLB_FORWARDED;
            kind |= Loan::forwarded;
        }
        lend(seat,
             {data_of(packet.mbuf), packet.time, packet.length, 0, flow, IDSLB_PACKET, flags, key.link(),
              key.depth()},
             {packet.mbuf, flow, static_cast<uint32_t>(flow_hash), packet.port, kind});
    }

    void lend(uint8_t seat, const idslb_descriptor& descriptor, const Loan& loan) {
        Channel& channel = context_.channels[seat];
        if (!channel.awaited) [[unlikely]] {
            channel.awaited = true;
            channel.last_progress = context_.now;
            awaited_.push_back(seat);
        }
        channel.lend(descriptor, loan);
    }

    void publish();

    // The seats with loans out, which are the only ones worth polling.
    std::vector<uint8_t>& awaited() { return awaited_; }
    uint32_t loans() const;

private:
    RxContext& context_;
    std::vector<uint8_t> awaited_;
};

}  // namespace idslb
