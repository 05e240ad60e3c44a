#pragma once

#include "datapath/tx/copy_fanout.hpp"
#include "datapath/tx/drop_history.hpp"
#include "datapath/tx/transmitter.hpp"

namespace idslb {

// An RX core's way out: each packet ends here, once, with its disposition.
class Egress : Pinned {
public:
    // `transmitter` is this thread's own, if it has one.
    Egress(uint8_t thread, const QueueMap& queue_map, Counters& counters, FreeBatch& free_batch,
           Transmitter* transmitter, CopyFanout& fanout, DropHistory& drops, const Nanoseconds& now);

    [[gnu::always_inline]] void finish(rte_mbuf* mbuf, uint8_t port, bool forwarded, Disposition disposition,
                                       DropReason why = {}) {
        if (forwarded || !disposition.passes() || fanout_.is_active()) [[unlikely]]
            return finish_unusual(mbuf, port, forwarded, disposition, why);
        forwards_ ? add({mbuf, port, disposition, TxPacket::no_return})
                  : free_batch_.discard(mbuf, disposition);
    }
    [[gnu::always_inline]] void finish(const Packet& packet, Disposition disposition, DropReason why = {}) {
        finish(packet.mbuf, packet.port, packet.forwarded, disposition, why);
    }
    // For a packet of a passive link that no recorder or mirror is to get.
    void finish_uncopied(const Packet& packet, Disposition disposition) {
        free_batch_.discard(packet.mbuf, disposition);
    }
    // For a packet that stays a worker's. If it is to leave, a copy does.
    void finish_as_copy(rte_mbuf* mbuf, uint8_t port, bool forwarded, Disposition disposition);
    // For a frame in several buffers, which nothing but a port can read.
    void finish_chained(rte_mbuf* mbuf, uint8_t port, Disposition disposition, bool peer_sends_chains);
    // For a packet that passes only because that signature is allowed. It has yet to be finished.
    void note_allowed(rte_mbuf* mbuf, uint8_t port, uint32_t signature) {
        drops_.note_allowed(frame_of(mbuf), port, signature, now_);
    }
    void release(rte_mbuf* mbuf) { free_batch_.release(mbuf); }

    // For a packet that we made. False if it stays the caller's.
    bool send_own(rte_mbuf* mbuf, uint8_t as_from_port);

    // Sends now. If the port takes the packet, it comes back to this core to be inspected.
    void forward_first(rte_mbuf* mbuf, uint8_t port) {
        rte_mbuf_refcnt_update(mbuf, 1);
        add({mbuf, port, Disposition(Outcome::missed), thread_});
    }

    void flush();

    bool enforcing = true;

private:
    struct Outlet {
        unsigned count = 0;
        PrivateRing<TxPacket>* ring = nullptr;  // null if this thread sends
        PrivateRing<TxPacket>* own_ring = nullptr;
        std::array<TxPacket, burst_size> tx_packets;
    };

    [[gnu::always_inline]] void add(const TxPacket& tx_packet) {
        Outlet& outlet = outlets_[tx_packet.port];
        const unsigned count = outlet.count++;
        outlet.tx_packets[count] = tx_packet;
        if (count + 1 == burst_size) flush(outlet);
    }
    void finish_unusual(rte_mbuf* mbuf, uint8_t port, bool forwarded, Disposition disposition,
                        DropReason why);
    // Records a drop in the history. Returns the disposition, which passes if enforcement is off.
    Disposition apply_enforcement(Bytes frame, uint8_t port, bool forwarded, Disposition disposition,
                                  DropReason why);
    void flush(Outlet& outlet);

    Counters& counters_;
    FreeBatch& free_batch_;
    Transmitter* transmitter_;
    CopyFanout& fanout_;
    DropHistory& drops_;
    const Nanoseconds& now_;
    uint8_t thread_;
    bool forwards_;
    std::vector<Outlet> outlets_;  // by the port that packets came in on
};

}  // namespace idslb
