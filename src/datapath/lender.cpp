#include "datapath/lender.hpp"

namespace idslb {

Lender::Lender(RxContext& context) : context_(context) {
    awaited_.reserve(context.channels.size());
}

uint8_t Lender::choose_seat(const ParsedPacket& packet) const {
    const Snapshot& settings = *context_.settings;
    const BucketTable& buckets = *settings.buckets[packet.key.link()];
    const auto is_open = [this](uint8_t seat) { return context_.channels[seat].is_open(); };
    uint64_t hash = settings.placement(packet.key, packet.ipv6);
    const uint8_t home = settings.seats[buckets.worker(hash)];
    if (is_open(home)) [[likely]]
        return home;

    // Hashing again spreads the absent worker's share evenly, and moves nobody else's.
    constexpr unsigned rehashes = 4;
    for (unsigned tried = 0; tried < rehashes; ++tried) {
        hash = settings.placement.next(hash);
        if (const uint8_t seat = settings.seats[buckets.worker(hash)]; is_open(seat)) return seat;
    }
    for (size_t tried = 0, at = hash % settings.seats.size(); tried < settings.seats.size(); ++tried) {
        if (is_open(settings.seats[at])) return settings.seats[at];
        if (++at == settings.seats.size()) at = 0;
    }
    return home;
}

void Lender::publish() {
    for (const uint8_t seat : awaited_) context_.channels[seat].publish();
}

uint32_t Lender::loans() const {
    uint32_t total = 0;
    for (const uint8_t seat : awaited_) total += context_.channels[seat].loans();
    return total;
}

}  // namespace idslb
