#include "datapath/tx/egress.hpp"

namespace idslb {

Egress::Egress(uint8_t thread, const Wiring& wiring, Counters& counters, Bin& bin, Transmitter* transmitter,
               Splitter& splitter, DropHistory& drops, const Nanoseconds& now)
    : counters_(counters),
      bin_(bin),
      transmitter_(transmitter),
      splitter_(splitter),
      drops_(drops),
      now_(now),
      thread_(thread),
      forwards_(wiring.mode != Mode::ids),
      outlets_(forwards_ ? wiring.ports.size() : 0) {
    for (size_t port = 0; port < outlets_.size(); ++port) {
        const auto ring =
            wiring.outbound.find({thread, wiring.sender_for(thread, static_cast<uint8_t>(port))});
        if (ring == wiring.outbound.end()) continue;
        outlets_[port].ring = ring->second.get();
        outlets_[port].own_ring = wiring.own_packets.at(ring->first).get();
    }
}

void Egress::finish_unusual(rte_mbuf* mbuf, uint8_t port, bool forwarded, Fate fate, Blame blame) {
    if (!fate.passes() && !forwarded) note_drop(mbuf, port, fate, blame);
    fate = forwarded && !fate.passes() ? Fate(Outcome::missed, fate.cause()) : enforce(fate);
    if (splitter_.is_active()) splitter_.give(mbuf, port, fate);
    if (forwards_ && !forwarded && fate.passes()) {
        add({mbuf, port, fate, Parcel::no_return});
    } else {
        bin_.discard(mbuf, fate);
    }
}

bool Egress::send_own(rte_mbuf* mbuf, uint8_t as_from_port) {
    const Parcel parcel{mbuf, as_from_port, Fate(Outcome::missed), Parcel::no_return};
    if (PrivateRing<Parcel>* ring = outlets_[as_from_port].own_ring) return ring->push(parcel);
    transmitter_->send_own(parcel);
    return true;
}

void Egress::flush(Outlet& outlet) {
    const std::span<const Parcel> parcels(outlet.parcels.data(), std::exchange(outlet.count, 0));
    if (outlet.ring == nullptr) return transmitter_->send(parcels, now_);
    const unsigned taken = outlet.ring->push(parcels);
    counters_.put_in_rings += taken;
    for (const Parcel& parcel : parcels.subspan(taken)) bin_.discard_unsent(parcel, Cause::tx_ring_full);
}

void Egress::flush() {
    splitter_.flush();
    for (Outlet& outlet : outlets_) {
        if (outlet.count != 0) flush(outlet);
    }
}

}  // namespace idslb
