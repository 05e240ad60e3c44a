#pragma once

#include "datapath/rx_context.hpp"

namespace idslb {

// Chooses workers for new flows, and lends packets to them.
class Lender {
public:
    explicit Lender(RxContext& context);

    // The bucket's worker, or while that one is away, the same stand-in for the same key.
    uint8_t choose_seat(const ParsedPacket& packet) const;

    // For a tracked flow, which can be steered past a worker that is overloaded.
    uint8_t choose_seat_with_room(const ParsedPacket& packet) const;
    bool takes_new_flows(uint8_t seat) const {
        return context_.channels[seat].is_open() && !context_.channels[seat].draining;
    }

    struct Terms {
        FlowId flow = no_flow;
        uint64_t flow_hash = 0;
        uint64_t flow_bytes = 0;
        uint8_t flags = 0;  // the descriptor's
        bool opening = false;
        bool doomed = false;
        Cause shunted_for = Cause::none;
    };
    // Returns why not, if the worker is away or has no room for a packet of this kind.
    std::optional<Cause> try_to_lend(uint8_t seat, const Packet& packet, const Terms& terms);

    // Keeps verdicts on the connection that an id stood for from reaching the next one.
    void disown(uint8_t seat, FlowId flow);

    // For these two the channel must have room.
    [[gnu::always_inline]] void lend(Channel& channel, uint8_t seat, const Packet& packet, FlowId flow,
                                     FlowId shown, uint64_t flow_hash) {
        if (!channel.awaited) [[unlikely]]
            await(seat);
        channel.lend(descriptor_for(packet, shown, 0), loan_for(packet, flow, flow_hash));
    }
    void lend(uint8_t seat, const idslb_descriptor& descriptor, const Loan& loan) {
        if (!context_.channels[seat].awaited) await(seat);
        context_.channels[seat].lend(descriptor, loan);
    }

    void publish();

    // The seats with loans out, which are the only ones worth polling.
    std::vector<uint8_t>& awaited() { return awaited_; }
    uint32_t loans() const;

private:
    static idslb_descriptor descriptor_for(const Packet& packet, FlowId flow, unsigned flags) {
        const FlowKey& key = packet.parsed.key;
        flags |= (packet.forwarded ? IDSLB_FORWARDED : 0) | packet.parsed.direction * IDSLB_FROM_END_1 |
                 (has_good_checksum(packet.mbuf) ? IDSLB_CHECKSUM_GOOD : 0);
        return {data_of(packet.mbuf),        packet.time, packet.length, 0, flow, IDSLB_PACKET,
                static_cast<uint8_t>(flags), key.link(),  key.depth()};
    }
    static Loan loan_for(const Packet& packet, FlowId flow, uint64_t flow_hash) {
        return {packet.mbuf, flow, static_cast<uint32_t>(flow_hash), packet.port,
                static_cast<uint8_t>(packet.forwarded ? Loan::forwarded : 0)};
    }

    void await(uint8_t seat);
    template <typename Test>
    std::optional<uint8_t> find_seat(const ParsedPacket& packet, Test fits) const;
    std::optional<Cause> find_shortage(Channel& channel, const Packet& packet, const Terms& terms) const;

    RxContext& context_;
    std::vector<uint8_t> awaited_;
};

}  // namespace idslb
