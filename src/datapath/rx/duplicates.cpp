#include "datapath/rx/duplicates.hpp"

#include <utility>

#include "balance/placement.hpp"

namespace idslb {

Duplicates::Duplicates(Nanoseconds window, Egress& egress) : egress_(egress) {
    if (window != 0) filter_.emplace(window, random_seed());
}

size_t Duplicates::remove(std::span<Packet> packets) {
    if (!filter_) return packets.size();
    constexpr size_t ahead = 2;
    std::array<std::optional<DuplicateFilter::Sighting>, burst_size> sightings;
    for (size_t i = 0; i < packets.size(); ++i) {
        // No other stage reads a payload, so none is in the cache.
        for (size_t at = 64; i + ahead < packets.size() && at < packets[i + ahead].length; at += 64)
            __builtin_prefetch(data_of(packets[i + ahead].mbuf) + at);
        Packet& packet = packets[i];
        if (!std::exchange(packet.screened, true))
            sightings[i] = filter_->sight(frame_of(packet.mbuf), packet.parsed, packet.port);
        if (const auto& sighting = sightings[i]) filter_->prefetch(*sighting);
    }
    size_t kept = 0;
    for (size_t i = 0; i < packets.size(); ++i) {
        if (const auto& sighting = sightings[i];
            sighting && filter_->is_duplicate(*sighting, packets[i].time)) {
            egress_.finish_uncopied(packets[i], Disposition(Outcome::bypassed, Cause::duplicate));
        } else if (kept++ != i) {
            packets[kept - 1] = packets[i];
        }
    }
    return kept;
}

}  // namespace idslb
