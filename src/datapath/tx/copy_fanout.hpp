#pragma once

#include "balance/placement.hpp"
#include "copy/copies.hpp"
#include "datapath/packet.hpp"

namespace idslb {

// An RX core's side of Copies: hands out settled packets, as far as there is room.
class CopyFanout : Pinned {
public:
    CopyFanout(Copies& copies, uint8_t core, uint64_t seed);

    bool is_active() const { return !outlets_.empty(); }
    // Live captures come and go.
    void follow_viewers();
    // While the control thread waits, after it has changed the recorder or the mirrors.
    void follow_copies();
    // Whether a NIC must leave the flow to software, so that it is copied.
    bool wants(const FlowName& flow) const;

    // While active, each packet is noted when it is parsed, and again once its flow is known.
    void note_arrival(const Packet& packet) {
        notes_of(packet.mbuf) = {packet.time, last_arrival_ = std::max(last_arrival_ + 1, packet.time), 0, 0};
    }
    void note_flow(const Packet& packet, uint64_t flow_hash) const {
        PacketNotes& notes = notes_of(packet.mbuf);
        notes.pair_hash = static_cast<uint32_t>(pair_hash_(packet.parsed.key, packet.parsed.ipv6));
        notes.flow_hash = static_cast<uint32_t>(flow_hash);
    }
    [[gnu::always_inline]] void give(rte_mbuf* mbuf, uint8_t port, Disposition disposition) {
        const PacketNotes& notes = notes_of(mbuf);
        if (notes.arrival < noted_since_) return;
        for (const Outlet& outlet : outlets_) {
            if (outlet.share.holds(notes.pair_hash)) outlet.ring->give(mbuf, notes, port, disposition);
        }
    }
    void flush();

    size_t backlog() const;

private:
    struct Outlet {
        CopyRing* ring;
        Copier::Share share;
    };

    PacketNotes& notes_of(rte_mbuf* mbuf) const {
        return *RTE_MBUF_DYNFIELD(mbuf, notes_offset_, PacketNotes*);
    }
    void add_outlet(Copier& copier) { outlets_.push_back({&copier.ring(core_), copier.share()}); }

    Copies& copies_;
    uint8_t core_;
    int notes_offset_;
    PlacementHash pair_hash_;
    std::vector<Copier*> standing_;
    std::vector<Outlet> outlets_;  // that of live captures last
    CopyRing& live_ring_;
    bool viewed_ = false;
    uint64_t last_arrival_ = 0;
    uint64_t noted_since_ = 0;  // an arrival before this is left over from an mbuf's earlier packet
};

}  // namespace idslb
