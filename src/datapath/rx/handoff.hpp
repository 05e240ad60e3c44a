#pragma once

#include "datapath/flows/flow_lookup.hpp"
#include "packet/fragment_tracker.hpp"

namespace idslb {

// Gets each packet to the RX core that owns its flow. A tunnel's packets all go by way of the
// owner of the outer addresses, and a fragment by the owner of its datagram, so that the packets
// of one flow take one path and stay in order.
class Handoff final : FragmentTracker::Listener, Pinned {
public:
    Handoff(const RxContext& context, FlowLookup& lookup, Egress& egress, Duplicates& duplicates,
            const BalanceSettings& balance);

    void route(Packet packet);

    // Takes in what other cores have handed over. Returns whether there was any.
    bool poll();
    void flush();

    // For ports that hold bursts. poll() takes only about this many packets, but from a ring that is half
    // full.
    void set_room(size_t packets) { room_ = packets; }
    // How many packets can be handed over before any ring is a quarter full.
    size_t room_at_other_cores() const;

    void expire(Nanoseconds traffic_time);
    uint32_t held() const { return tracker_.held(); }

private:
    struct Outbox {
        PrivateRing<Packet>* ring = nullptr;
        std::vector<Packet> staged;
    };
    struct Released {
        Packet packet;
        bool matched;
    };

    void step(Packet& packet);
    bool hand_over_unless_owned(const Packet& packet, uint16_t address_fold);
    void flush(Outbox& outbox);
    void route_released();

    Bytes frame(uint32_t slot) override { return frame_of(fragments_[slot].mbuf); }
    ParsedPacket& parsed(uint32_t slot) override { return fragments_[slot].parsed; }
    void release(uint32_t slot, bool matched) override { released_.push_back({fragments_[slot], matched}); }

    const RxContext& context_;
    FlowLookup& lookup_;
    Egress& egress_;
    Duplicates& duplicates_;
    std::vector<Outbox> outboxes_;  // by owner
    std::vector<PrivateRing<Packet>*> inbound_;
    size_t room_ = SIZE_MAX;
    FragmentTracker tracker_;
    std::vector<Packet> fragments_;
    std::vector<Released> released_;
};

}  // namespace idslb
