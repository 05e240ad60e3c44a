#pragma once

#include "datapath/rx_context.hpp"
#include "datapath/workers/channel.hpp"

namespace idslb {

// Owns an RX core's channels: chooses workers for new flows, and hands packets to them.
class Dispatcher {
public:
    Dispatcher(const RxContext& context, std::vector<Channel> channels);

    std::vector<Channel>& channels() { return channels_; }
    const std::vector<Channel>& channels() const { return channels_; }

    // A worker of this core's group, or while that one is away, the same stand-in for the same key. With
    // `with_room`, for a tracked flow, it also passes over workers that are busy.
    uint8_t choose_slot(const ParsedPacket& packet, bool with_room) const;

    // Refuses if the worker is away, or has no room for a packet of this kind.
    DispatchResult dispatch(uint8_t slot, const Packet& packet, const DispatchOptions& options);
    // To be ORed with a flow's id: no_flow if a worker's flow flags are unwanted.
    FlowId flow_id_mask() const { return context_.settings->rules.bypass.from_suricata ? 0 : no_flow; }
    // The channel must allow the short cut.
    [[gnu::always_inline]] void dispatch_plain(Channel& channel, uint8_t slot, const Packet& packet,
                                               FlowRef flow, FlowId shown, unsigned flags, Share share) {
        if (!channel.awaited) [[unlikely]]
            await(slot);
        channel.show_inner(packet.parsed);
        channel.enqueue(descriptor_for(packet, shown, flags), record_for(packet, flow, share));
    }
    bool announce_end(uint8_t slot, FlowId flow);
    void disown(uint8_t slot, FlowId flow);

    // Whether some worker has enough waiting to be worth the cache lines that publishing costs.
    bool has_full_batch() const;
    void publish();

    // The slots with packets in flight, which are the only ones worth polling.
    std::vector<uint8_t>& awaited() { return awaited_; }
    uint32_t in_flight() const;
    // How many more packets any worker can take before a port that holds bursts should wait.
    uint32_t room_of_fullest() const;

private:
    static idslb_descriptor descriptor_for(const Packet& packet, FlowId flow, unsigned flags) {
        const FlowKey& key = packet.parsed.key;
        static_assert(unsigned{ParsedPacket::unwrapped} == IDSLB_UNWRAPPED);
        flags |= packet.parsed.traits & ParsedPacket::unwrapped;
        flags |= (packet.forwarded ? IDSLB_FORWARDED : 0) | packet.parsed.direction * IDSLB_FROM_END_1 |
                 (has_good_checksum(packet.mbuf) ? IDSLB_CHECKSUM_GOOD : 0);
        return {data_of(packet.mbuf),        packet.time, packet.length, 0,          flow, IDSLB_PACKET,
                static_cast<uint8_t>(flags), key.link(),  key.depth(),   packet.port};
    }
    static InFlight record_for(const Packet& packet, FlowRef flow, Share share) {
        return {packet.mbuf,
                flow.id,
                static_cast<uint32_t>(flow.hash),
                packet.port,
                static_cast<uint8_t>(packet.forwarded ? InFlight::forwarded : 0),
                share};
    }

    void await(uint8_t slot);
    void enqueue(uint8_t slot, const idslb_descriptor& descriptor, const InFlight& record);
    template <typename Test>
    std::optional<uint8_t> find_slot(const ParsedPacket& packet, Test fits) const;
    std::optional<Cause> slow_sender(Channel& channel, const Packet& packet, FlowRef flow);
    std::optional<Cause> find_shortage(Channel& channel, const Packet& packet, Share share,
                                       const DispatchOptions& options);

    const RxContext& context_;
    std::vector<Channel> channels_;
    std::vector<uint8_t> awaited_;
};

}  // namespace idslb
