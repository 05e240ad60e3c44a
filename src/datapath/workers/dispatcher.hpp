#pragma once

#include "datapath/rx_context.hpp"

namespace idslb {

// Chooses workers for new flows, and hands packets to them.
class Dispatcher {
public:
    explicit Dispatcher(RxContext& context);

    // The bucket's worker, or while that one is away, the same stand-in for the same key.
    uint8_t choose_slot(const ParsedPacket& packet) const;

    // For a tracked flow, which can be steered past a worker that is overloaded.
    uint8_t choose_slot_with_room(const ParsedPacket& packet) const;
    bool takes_new_flows(uint8_t slot) const {
        return context_.channels[slot].is_open() && !context_.channels[slot].draining;
    }

    struct DispatchOptions {
        FlowId flow = no_flow;
        uint64_t flow_hash = 0;
        uint64_t flow_bytes = 0;
        uint8_t flags = 0;  // the descriptor's
        bool opening = false;
        bool drop_after_log = false;
        Cause shunted_for = Cause::none;
    };
    // Returns why not, if the worker is away or has no room for a packet of this kind.
    std::optional<Cause> try_to_enqueue(uint8_t slot, const Packet& packet, const DispatchOptions& options);

    // Keeps verdicts on the connection that an id stood for from reaching the next one.
    void disown(uint8_t slot, FlowId flow);

    // For these two the channel must have room.
    [[gnu::always_inline]] void enqueue(Channel& channel, uint8_t slot, const Packet& packet, FlowId flow,
                                        FlowId shown, uint64_t flow_hash) {
        if (!channel.awaited) [[unlikely]]
            await(slot);
        channel.enqueue(descriptor_for(packet, shown, 0), record_for(packet, flow, flow_hash));
    }
    void enqueue(uint8_t slot, const idslb_descriptor& descriptor, const InFlight& held) {
        if (!context_.channels[slot].awaited) await(slot);
        context_.channels[slot].enqueue(descriptor, held);
    }

    void publish();

    // The slots with packets in flight, which are the only ones worth polling.
    std::vector<uint8_t>& awaited() { return awaited_; }
    uint32_t in_flight() const;

private:
    static idslb_descriptor descriptor_for(const Packet& packet, FlowId flow, unsigned flags) {
        const FlowKey& key = packet.parsed.key;
        flags |= (packet.forwarded ? IDSLB_FORWARDED : 0) | packet.parsed.direction * IDSLB_FROM_END_1 |
                 (has_good_checksum(packet.mbuf) ? IDSLB_CHECKSUM_GOOD : 0);
        return {data_of(packet.mbuf),        packet.time, packet.length, 0, flow, IDSLB_PACKET,
                static_cast<uint8_t>(flags), key.link(),  key.depth()};
    }
    static InFlight record_for(const Packet& packet, FlowId flow, uint64_t flow_hash) {
        return {packet.mbuf, flow, static_cast<uint32_t>(flow_hash), packet.port,
                static_cast<uint8_t>(packet.forwarded ? InFlight::forwarded : 0)};
    }

    void await(uint8_t slot);
    template <typename Test>
    std::optional<uint8_t> find_slot(const ParsedPacket& packet, Test fits) const;
    std::optional<Cause> find_shortage(Channel& channel, const Packet& packet,
                                       const DispatchOptions& options) const;

    RxContext& context_;
    std::vector<uint8_t> awaited_;
};

}  // namespace idslb
