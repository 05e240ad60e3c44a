#include "datapath/tx/transmitter.hpp"

#include <algorithm>
#include <numeric>

namespace idslb {
namespace {

constexpr Nanoseconds max_stall = 10 * millisecond;

}  // namespace

Transmitter::Transmitter(uint8_t thread, const QueueMap& queue_map, Counters& counters, FreeBatch& free_batch)
    : counters_(counters),
      free_batch_(free_batch),
      queues_(queue_map.ports.size()),
      returns_(max_core_threads) {
    for (size_t from = 0; from < queue_map.ports.size(); ++from) {
        const auto peer = queue_map.ports[from].peer;
        if (!peer) continue;
        const QueuePlan::PortPlan& to = queue_map.ports[*peer];
        const auto found = std::ranges::find(to.senders, thread);
        if (found == to.senders.end()) continue;
        queues_[from] = {
            queue_map.devices[*peer], static_cast<uint16_t>(found - to.senders.begin()), *peer, {}, 0};
        queues_[from].backlog.reserve(budget::tx_backlog);
    }
    for (const auto& [ends, ring] : queue_map.outbound) {
        if (ends.second != thread) continue;
        inbound_.push_back(ring.get());
        own_inbound_.push_back(queue_map.own_packets.at(ends).get());
    }
    for (const auto& [ends, ring] : queue_map.returns) {
        if (ends.first == thread) returns_[ends.second] = ring.get();
    }
}

inline void Transmitter::note_sent(const TxPacket& tx_packet, uint32_t length) {
    if (tx_packet.return_to == TxPacket::no_return) [[likely]] {
        counters_.count(tx_packet.disposition, length);
    } else if (returns_[tx_packet.return_to]->push(tx_packet)) {
        ++counters_.put_in_rings;
    } else {
        free_batch_.discard(tx_packet.mbuf, Disposition(Outcome::missed, Cause::handoff_full));
    }
}

// Returns how many packets are dealt with: sent, or refused for good.
size_t Transmitter::offer(Queue& queue, std::span<const TxPacket> tx_packets, Nanoseconds now) {
    size_t done = 0;
    while (done < tx_packets.size()) {
        const auto next = tx_packets.subspan(done, std::min<size_t>(tx_packets.size() - done, burst_size));
        std::array<rte_mbuf*, burst_size> mbufs;
        std::array<uint32_t, burst_size> lengths;  // the port may free what it takes
        for (size_t i = 0; i < next.size(); ++i) {
            mbufs[i] = next[i].mbuf;
            lengths[i] = mbufs[i]->pkt_len;
        }
        const Sent sent = queue.port->transmit(queue.id, {mbufs.data(), next.size()});
        if (sent.count == 0 && !sent.next_refused) break;
        for (size_t i = 0; i < sent.count; ++i) note_sent(next[i], lengths[i]);
        counters_.transmitted_bytes[queue.port_index] +=
            std::accumulate(lengths.begin(), lengths.begin() + sent.count, uint32_t{0});
        counters_.transmitted[queue.port_index] += sent.count;
        done += sent.count;
        if (sent.next_refused) free_batch_.discard_unsent(tx_packets[done++], Cause::port_refused);
        queue.last_progress = now;
    }
    return done;
}

void Transmitter::send(std::span<const TxPacket> tx_packets, Nanoseconds now) {
    Queue& queue = queues_[tx_packets.front().port];
    if (queue.backlog.empty()) {
        queue.last_progress = now;
        tx_packets = tx_packets.subspan(offer(queue, tx_packets, now));
    }
    for (const TxPacket& tx_packet : tx_packets) {
        if (queue.backlog.size() < budget::tx_backlog) {
            queue.backlog.push_back(tx_packet);
        } else {
            free_batch_.discard_unsent(tx_packet, Cause::port_refused);
        }
    }
}

void Transmitter::send_own(TxPacket tx_packet) {
    const Queue& queue = queues_[tx_packet.port];
    const bool sent = queue.port->transmit(queue.id, {&tx_packet.mbuf, 1}).count != 0;
    counters_.count(sent ? Event::rejects_sent : Event::rejects_unsent);
    if (!sent) free_batch_.release(tx_packet.mbuf);
}

void Transmitter::work_off_backlog(Queue& queue, Nanoseconds now) {
    const size_t done = offer(queue, queue.backlog, now);
    queue.backlog.erase(queue.backlog.begin(), queue.backlog.begin() + static_cast<std::ptrdiff_t>(done));
    if (now - queue.last_progress < max_stall) return;
    for (const TxPacket& tx_packet : queue.backlog)
        free_batch_.discard_unsent(tx_packet, Cause::port_refused);
    queue.backlog.clear();
}

bool Transmitter::poll(Nanoseconds now) {
    bool worked = false;
    for (Queue& queue : queues_) {
        if (queue.backlog.empty()) continue;
        work_off_backlog(queue, now);
        worked = true;
    }
    for (PrivateRing<TxPacket>* ring : inbound_) {
        std::array<TxPacket, size_t{4} * burst_size> tx_packets;
        std::span<const TxPacket> rest(tx_packets.data(), ring->pop(tx_packets));
        counters_.taken_from_rings += rest.size();
        while (!rest.empty()) {
            size_t run = 1;
            while (run < rest.size() && rest[run].port == rest[0].port) ++run;
            send(rest.first(run), now);
            rest = rest.subspan(run);
            worked = true;
        }
    }
    for (PrivateRing<TxPacket>* ring : own_inbound_) {
        if (TxPacket tx_packet{}; ring->pop({&tx_packet, 1}) != 0) send_own(tx_packet);
    }
    return worked;
}

uint64_t Transmitter::in_flight() const {
    uint64_t total = 0;
    for (const Queue& queue : queues_) total += queue.backlog.size();
    return total;
}

}  // namespace idslb
