#include "datapath/rx/ingress.hpp"
#include "base/hot_loop.hpp"

#include <algorithm>

namespace idslb {

Ingress::Ingress(const RxContext& context, FlowLookup& lookup, Egress& egress, CopyFanout& fanout,
                 Handoff& handoff)
    : context_(context), lookup_(lookup), egress_(egress), fanout_(fanout), handoff_(handoff) {
    std::map<uint8_t, TapMerge> waiting_links;
    for (size_t index = 0; index < context.queue_map.ports.size(); ++index) {
        const QueuePlan::PortPlan& port = context.queue_map.ports[index];
        const auto found = std::ranges::find(port.pollers, context.thread);
        if (found == port.pollers.end()) continue;
        const RxQueue queue{context.queue_map.devices[index],
                            static_cast<uint16_t>(found - port.pollers.begin()), static_cast<uint8_t>(index)};
        if (port.traits.holds_bursts) {
            waiting_links[port.link].add(queue);
        } else if (port.timestamps) {
            merges_[port.link].add(queue);
        } else {
            queues_.push_back(queue);
        }
    }
    for (auto& [link, merge] : waiting_links) waiting_links_.push_back(std::move(merge));
    for (const auto& [ends, ring] : context.queue_map.returns) {
        if (ends.second == context.thread) returns_.push_back(ring.get());
    }
    read_wall_clock();
}

size_t Ingress::poll_merge(TapMerge& merge, bool accepting) {
    TapMerge::Arrivals arrivals;
    const size_t count = merge.receive(arrivals, accepting);
    for (size_t i = 0; i < count; ++i) __builtin_prefetch(data_of(arrivals.mbufs[i]));
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && arrivals.ports[end] == arrivals.ports[first]) ++end;
        receive({&arrivals.mbufs[first], end - first}, arrivals.ports[first]);
    }
    return count;
}

// A link that is full is read anyway, so that a lasting overload sheds the heaviest flows and not any packet.
size_t Ingress::poll_waiting_links(bool accepting) {
    size_t total = 0;
    const size_t first = next_waiting_link_;
    for (size_t turn = 0; turn < waiting_links_.size(); ++turn) {
        const size_t index = (first + turn) % waiting_links_.size();
        TapMerge& link = waiting_links_[index];
        if (accepting && room_ == 0 && link.can_wait()) continue;
        const size_t count = poll_merge(link, accepting);
        if (room_ != 0) next_waiting_link_ = index + 1;
        room_ -= std::min(room_, count);
        is_behind_ |= count == burst_size;
        total += count;
    }
    return total;
}

size_t Ingress::poll_ports(bool accepting) {
    is_behind_ = false;
    size_t total = has_waiting_links() ? poll_waiting_links(accepting) : 0;
    for (auto& [link, merge] : merges_) total += poll_merge(merge, accepting);
    if (!accepting) return total;
    for (const RxQueue& queue : queues_) {
        std::array<rte_mbuf*, burst_size> mbufs;
        const uint16_t count = queue.port->receive(queue.id, mbufs);
        if (count != 0) receive({mbufs.data(), count}, queue.port_index);
        is_behind_ |= count == burst_size;
        total += count;
    }
    return total;
}

size_t Ingress::poll_returns() {
    size_t total = 0;
    for (PrivateRing<TxPacket>* ring : returns_) {
        std::array<TxPacket, size_t{4} * burst_size> tx_packets;
        const unsigned count = ring->pop(tx_packets);
        for (size_t next = 0; next < count;) {
            std::array<rte_mbuf*, burst_size> mbufs;
            const uint8_t port = tx_packets[next].port;
            size_t run = 0;
            while (next < count && run < burst_size && tx_packets[next].port == port)
                mbufs[run++] = tx_packets[next++].mbuf;
            parse({mbufs.data(), run}, port, true);
        }
        total += count;
    }
    context_.counters.taken_from_rings += total;
    return total;
}

void Ingress::receive(std::span<rte_mbuf*> mbufs, uint8_t port) {
    context_.counters.received[port] += mbufs.size();
    context_.counters.packets_and_verdicts += mbufs.size();
    size_t whole = 0;
    uint64_t bytes = 0;
    for (rte_mbuf* mbuf : mbufs) {
        bytes += mbuf->pkt_len;
        __builtin_prefetch(data_of(mbuf));
        // Some drivers fill only a part of a buffer before they go on to the next.
        if (mbuf->nb_segs == 1 || rte_pktmbuf_linearize(mbuf) == 0) [[likely]] {
            mbufs[whole++] = mbuf;
        } else {  // beyond the MTU that the port was given
            const auto peer = context_.queue_map.ports[port].peer;
            egress_.finish_chained(mbuf, port,
                                   Disposition::uninspected(!context_.settings->ips(), Cause::oversize),
                                   peer && context_.queue_map.ports[*peer].traits.sends_chains);
        }
    }
    context_.counters.received_bytes[port] += bytes;
    if (context_.settings->mode != Mode::inline_ids) return parse(mbufs.first(whole), port, false);
    for (rte_mbuf* mbuf : mbufs.first(whole)) egress_.forward_first(mbuf, port);
}

IDSLB_HOT_LOOP void Ingress::parse(std::span<rte_mbuf*> mbufs, uint8_t port, bool forwarded) {
    const Parser& parser = context_.settings->parser;
    const uint8_t link = context_.queue_map.ports[port].link;
    const Nanoseconds time = context_.now + wall_offset_;
    const std::span<Packet> packets(lookup_.room(mbufs.size()), mbufs.size());
    const Ownership& owners = context_.queue_map.owners[link];

    static_assert(burst_size <= 64);
    uint64_t slow = 0;  // a bit for each packet
    for (size_t i = 0; i < mbufs.size(); ++i) {
        Packet& packet = packets[i];
        const Bytes frame = frame_of(mbufs[i]);
        packet.mbuf = mbufs[i];
        packet.time = time;
        packet.length = static_cast<uint32_t>(frame.size());
        packet.port = port;
        packet.forwarded = forwarded;
        packet.rerouted = false;
        packet.screened = false;
        parser.parse(frame, link, packet.parsed);
        if (packet.parsed.traits == 0) [[likely]]
            continue;
        if (packet.parsed.is_still_wrapped()) count_wrapped(packet.parsed.details.left_on);
        if (needs_slow_path(packet.parsed, owners)) slow |= 1ULL << i;
    }
    // RSS may have given us a packet of another core's flow.
    if (owners.cores().size() != 1) {
        for (size_t i = 0; i < packets.size(); ++i)
            slow |= uint64_t{owners.owner(packets[i].parsed.address_fold) != context_.thread} << i;
    }
    if (context_.queue_map.dates_packets || has_waiting_links() || fanout_.is_active()) {
        for (Packet& packet : packets) note_time(packet);
    }
    if (slow != 0) return split_burst(packets, slow);
    lookup_.keep(packets.size());
}

// For a packet that is not plain.
bool Ingress::needs_slow_path(const ParsedPacket& parsed, const Ownership& owners) const {
    // A fragment must find its flow, and a broken packet is counted.
    if ((parsed.traits & ~ParsedPacket::ordinary) != 0) return true;
    // A keepalive may have to leave before it is inspected.
    if (parsed.details.keepalive != Keepalive::none) return true;
    // All of a tunnel's packets pass the owner of its outer addresses, which keeps them in order.
    return owners.owner(parsed.details.outer_fold) != context_.thread;
}

// `packets` lie in the lookup's room, which a packet that returns from the slow path would overwrite.
void Ingress::split_burst(std::span<const Packet> packets, uint64_t slow) {
    const auto straight = static_cast<size_t>(std::countr_zero(slow));
    std::array<Packet, burst_size> rest;
    std::ranges::copy(packets.subspan(straight), &rest[straight]);
    lookup_.keep(straight);
    for (size_t i = straight; i < packets.size(); ++i) {
        if ((slow >> i & 1) != 0) {
            slow_path(rest[i]);
        } else {
            lookup_.add(rest[i]);
        }
    }
}

void Ingress::count_wrapped(Layer layer) {
    if (context_.settings->parser.tunnels().unwraps(layer))
        return context_.counters.count(Event::wrapped_fragments);
    ++context_.counters.wrapped[static_cast<size_t>(layer) - first_wrapper];
}

void Ingress::note_time(Packet& packet) {
    if (context_.queue_map.dates_packets) {
        packet.time = timestamp_.of(packet.mbuf);
        lookup_.traffic_time = std::max(lookup_.traffic_time, packet.time);
    } else if (context_.queue_map.ports[packet.port].traits.holds_bursts) {
        // Older kernels leave a local sender's time on a frame, which is of another clock.
        constexpr Nanoseconds longest_wait = 3600 * second;
        const Nanoseconds arrival = timestamp_.of(packet.mbuf);
        if (std::max(arrival, packet.time) - std::min(arrival, packet.time) < longest_wait)
            packet.time = arrival;
    }
    if (fanout_.is_active()) fanout_.note_arrival(packet);
}

void Ingress::slow_path(const Packet& packet) {
    const ParsedPacket& parsed = packet.parsed;
    if (parsed.has(ParsedPacket::detailed) && context_.settings->ips() && !packet.forwarded &&
        context_.settings->failure.forwards(parsed.details.keepalive)) {
        return egress_.forward_first(packet.mbuf, packet.port);
    }
    if (parsed.is_malformed()) ++context_.counters.defects[static_cast<size_t>(parsed.defect())];
    handoff_.route(packet);
}

}  // namespace idslb
