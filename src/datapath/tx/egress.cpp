#include "datapath/tx/egress.hpp"

namespace idslb {

Egress::Egress(uint8_t thread, const QueueMap& queue_map, Counters& counters, FreeBatch& free_batch,
               Transmitter* transmitter, CopyFanout& fanout, DropHistory& drops, const Nanoseconds& now)
    : counters_(counters),
      free_batch_(free_batch),
      transmitter_(transmitter),
      fanout_(fanout),
      drops_(drops),
      now_(now),
      thread_(thread),
      forwards_(queue_map.forwards),
      outlets_(forwards_ ? queue_map.ports.size() : 0) {
    for (size_t port = 0; port < outlets_.size(); ++port) {
        const auto ring =
            queue_map.outbound.find({thread, queue_map.sender_for(thread, static_cast<uint8_t>(port))});
        if (ring == queue_map.outbound.end()) continue;
        outlets_[port].ring = ring->second.get();
        outlets_[port].own_ring = queue_map.own_packets.at(ring->first).get();
    }
}

Disposition Egress::apply_enforcement(Bytes frame, uint8_t port, bool forwarded, Disposition disposition,
                                      DropReason why) {
    if (disposition.passes()) return disposition;
    if (forwarded) {  // in inline-ids, where a block is left over from ips
        return disposition.outcome() == Outcome::missed_drop
                   ? Disposition(Outcome::missed, disposition.cause())
                   : disposition.unenforced();
    }
    drops_.note(frame, port, disposition, why, !enforcing, now_);
    return enforcing ? disposition : disposition.unenforced();
}

void Egress::finish_as_copy(rte_mbuf* mbuf, uint8_t port, bool forwarded, Disposition disposition) {
    disposition = apply_enforcement(frame_of(mbuf), port, forwarded, disposition, {});
    if (!forwards_ || forwarded || !disposition.passes()) {
        if (fanout_.is_active()) fanout_.give(mbuf, port, disposition);
        counters_.count(disposition, mbuf->pkt_len);
    } else if (rte_mbuf* copy = rte_pktmbuf_copy(mbuf, mbuf->pool, 0, UINT32_MAX)) {
        finish(copy, port, false, disposition);
    } else {
        counters_.count(Disposition(Outcome::tx_dropped, Cause::no_mbuf), mbuf->pkt_len);
    }
}

void Egress::finish_chained(rte_mbuf* mbuf, uint8_t port, Disposition disposition, bool peer_sends_chains) {
    disposition = apply_enforcement({data_of(mbuf), mbuf->data_len}, port, false, disposition, {});
    if (!forwards_ || !disposition.passes()) return free_batch_.discard(mbuf, disposition);
    if (!peer_sends_chains)
        return free_batch_.discard(mbuf, Disposition(Outcome::tx_dropped, Cause::port_refused));
    add({mbuf, port, disposition, TxPacket::no_return});
}

void Egress::finish_unusual(rte_mbuf* mbuf, uint8_t port, bool forwarded, Disposition disposition,
                            DropReason why) {
    disposition = apply_enforcement(frame_of(mbuf), port, forwarded, disposition, why);
    if (fanout_.is_active()) fanout_.give(mbuf, port, disposition);
    if (forwards_ && !forwarded && disposition.passes()) {
        add({mbuf, port, disposition, TxPacket::no_return});
    } else {
        free_batch_.discard(mbuf, disposition);
    }
}

bool Egress::send_own(rte_mbuf* mbuf, uint8_t as_from_port) {
    const TxPacket tx_packet{mbuf, as_from_port, Disposition(Outcome::missed), TxPacket::no_return};
    if (PrivateRing<TxPacket>* ring = outlets_[as_from_port].own_ring) return ring->push(tx_packet);
    transmitter_->send_own(tx_packet);
    return true;
}

void Egress::flush(Outlet& outlet) {
    const std::span<const TxPacket> tx_packets(outlet.tx_packets.data(), std::exchange(outlet.count, 0));
    if (outlet.ring == nullptr) return transmitter_->send(tx_packets, now_);
    const unsigned taken = outlet.ring->push(tx_packets);
    counters_.put_in_rings += taken;
    for (const TxPacket& tx_packet : tx_packets.subspan(taken))
        free_batch_.discard_unsent(tx_packet, Cause::tx_ring_full);
}

void Egress::flush() {
    fanout_.flush();
    for (Outlet& outlet : outlets_) {
        if (outlet.count != 0) flush(outlet);
    }
}

}  // namespace idslb
