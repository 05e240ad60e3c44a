#include "datapath/egress.hpp"

namespace idslb {

Egress::Egress(uint8_t thread, const Wiring& wiring, Counters& counters, Bin& bin, Transmitter* transmitter,
               const Nanoseconds& now)
    : counters_(counters),
      bin_(bin),
      transmitter_(transmitter),
      now_(now),
      thread_(thread),
      forwards_(wiring.mode != Mode::ids),
      outlets_(forwards_ ? wiring.ports.size() : 0) {
    for (size_t port = 0; port < outlets_.size(); ++port) {
        const auto ring =
            wiring.outbound.find({thread, wiring.sender_for(thread, static_cast<uint8_t>(port))});
        if (ring != wiring.outbound.end()) outlets_[port].ring = ring->second.get();
    }
}

void Egress::flush(Outlet& outlet) {
    const std::span<const Parcel> parcels(outlet.parcels.data(), std::exchange(outlet.count, 0));
    if (outlet.ring == nullptr) return transmitter_->send(parcels, now_);
    const unsigned taken = outlet.ring->push(parcels);
    counters_.put_in_rings += taken;
    for (const Parcel& parcel : parcels.subspan(taken)) bin_.discard_unsent(parcel, Cause::tx_ring_full);
}

void Egress::flush() {
    for (Outlet& outlet : outlets_) {
        if (outlet.count != 0) flush(outlet);
    }
}

}  // namespace idslb
