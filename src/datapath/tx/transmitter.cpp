#include "datapath/tx/transmitter.hpp"

#include <algorithm>

namespace idslb {
namespace {

constexpr Nanoseconds longest_stall = 10 * millisecond;

}  // namespace

Transmitter::Transmitter(uint8_t thread, const Wiring& wiring, Counters& counters, Bin& bin)
    : counters_(counters), bin_(bin), queues_(wiring.ports.size()), returns_(max_core_threads) {
    for (size_t from = 0; from < wiring.ports.size(); ++from) {
        const auto peer = wiring.ports[from].peer;
        if (!peer) continue;
        const Wiring::PortWiring& to = wiring.ports[*peer];
        const auto found = std::ranges::find(to.senders, thread);
        if (found == to.senders.end()) continue;
        queues_[from] = {to.port, static_cast<uint16_t>(found - to.senders.begin()), *peer, {}, 0};
        queues_[from].backlog.reserve(Wiring::tx_backlog);
    }
    for (const auto& [ends, ring] : wiring.outbound) {
        if (ends.second != thread) continue;
        inbound_.push_back(ring.get());
        own_inbound_.push_back(wiring.own_packets.at(ends).get());
    }
    for (const auto& [ends, ring] : wiring.returns) {
        if (ends.first == thread) returns_[ends.second] = ring.get();
    }
}

inline void Transmitter::note_sent(const Parcel& parcel) {
    if (parcel.return_to == Parcel::no_return) [[likely]] {
        counters_.count(parcel.fate);
    } else if (returns_[parcel.return_to]->push(parcel)) {
        ++counters_.put_in_rings;
    } else {
        bin_.discard(parcel.mbuf, Fate(Outcome::missed, Cause::handoff_full));
    }
}

// Returns how many parcels are dealt with: sent, or refused for good.
size_t Transmitter::offer(Queue& queue, std::span<const Parcel> parcels, Nanoseconds now) {
    size_t done = 0;
    while (done < parcels.size()) {
        const auto next = parcels.subspan(done, std::min<size_t>(parcels.size() - done, burst_size));
        std::array<rte_mbuf*, burst_size> mbufs;
        std::ranges::transform(next, mbufs.begin(), &Parcel::mbuf);
        const Sent sent = queue.port->transmit(queue.id, {mbufs.data(), next.size()});
        if (sent.count == 0 && !sent.next_refused) break;
        for (const Parcel& parcel : next.first(sent.count)) note_sent(parcel);
        counters_.transmitted[queue.port_index] += sent.count;
        done += sent.count;
        if (sent.next_refused) bin_.discard_unsent(parcels[done++], Cause::port_refused);
        queue.last_progress = now;
    }
    return done;
}

void Transmitter::send(std::span<const Parcel> parcels, Nanoseconds now) {
    Queue& queue = queues_[parcels.front().port];
    if (queue.backlog.empty()) {
        queue.last_progress = now;
        parcels = parcels.subspan(offer(queue, parcels, now));
    }
    for (const Parcel& parcel : parcels) {
        if (queue.backlog.size() < Wiring::tx_backlog) {
            queue.backlog.push_back(parcel);
        } else {
            bin_.discard_unsent(parcel, Cause::port_refused);
        }
    }
}

void Transmitter::send_own(Parcel parcel) {
    const Queue& queue = queues_[parcel.port];
    const bool sent = queue.port->transmit(queue.id, {&parcel.mbuf, 1}).count != 0;
    counters_.count(sent ? Event::rejects_sent : Event::rejects_unsent);
    if (!sent) bin_.release(parcel.mbuf);
}

void Transmitter::work_off_backlog(Queue& queue, Nanoseconds now) {
    const size_t done = offer(queue, queue.backlog, now);
    queue.backlog.erase(queue.backlog.begin(), queue.backlog.begin() + static_cast<std::ptrdiff_t>(done));
    if (now - queue.last_progress < longest_stall) return;
    for (const Parcel& parcel : queue.backlog) bin_.discard_unsent(parcel, Cause::port_refused);
    queue.backlog.clear();
}

bool Transmitter::poll(Nanoseconds now) {
    bool worked = false;
    for (Queue& queue : queues_) {
        if (queue.backlog.empty()) continue;
        work_off_backlog(queue, now);
        worked = true;
    }
    for (PrivateRing<Parcel>* ring : inbound_) {
        std::array<Parcel, size_t{4} * burst_size> parcels;
        std::span<const Parcel> rest(parcels.data(), ring->pop(parcels));
        counters_.taken_from_rings += rest.size();
        while (!rest.empty()) {
            size_t run = 1;
            while (run < rest.size() && rest[run].port == rest[0].port) ++run;
            send(rest.first(run), now);
            rest = rest.subspan(run);
            worked = true;
        }
    }
    for (PrivateRing<Parcel>* ring : own_inbound_) {
        if (Parcel parcel{}; ring->pop({&parcel, 1}) != 0) send_own(parcel);
    }
    return worked;
}

uint64_t Transmitter::in_flight() const {
    uint64_t total = 0;
    for (const Queue& queue : queues_) total += queue.backlog.size();
    return total;
}

}  // namespace idslb
