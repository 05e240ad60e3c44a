#include "datapath/rx/handoff.hpp"

namespace idslb {

Handoff::Handoff(const RxContext& context, FlowLookup& lookup, Egress& egress, Duplicates& duplicates,
                 const BalanceSettings& balance)
    : context_(context),
      lookup_(lookup),
      egress_(egress),
      duplicates_(duplicates),
      tracker_(balance.fragment_packets, balance.fragment_hold, *this),
      fragments_(balance.fragment_packets) {
    released_.reserve(size_t{2} * (balance.fragment_packets + 1));  // each may pass the tracker twice
    for (const auto& [ends, ring] : context.queue_map.handoffs) {
        if (ends.second == context.thread) inbound_.push_back(ring.get());
        if (ends.first != context.thread) continue;
        outboxes_.resize(std::max<size_t>(outboxes_.size(), ends.second + 1U));
        outboxes_[ends.second].ring = ring.get();
        outboxes_[ends.second].staged.reserve(burst_size);
    }
}

void Handoff::route(Packet packet) {
    step(packet);
    if (!released_.empty()) route_released();
}

void Handoff::step(Packet& packet) {
    const ParsedPacket& parsed = packet.parsed;
    if (parsed.has(ParsedPacket::not_ip)) return lookup_.add(packet);
    if (!std::exchange(packet.rerouted, true) && parsed.key.depth() != 0 &&
        hand_over_unless_owned(packet, parsed.details.outer_fold))
        return;
    if (parsed.has(ParsedPacket::fragmented) && parsed.details.fragment_count != 0) {
        if (hand_over_unless_owned(packet, parsed.details.fragments[0].address_fold)) return;
        if (duplicates_.remove({&packet, 1}) == 0) return;
        context_.counters.count(Event::fragments);
        const uint32_t slot = tracker_.reserve();
        fragments_[slot] = packet;
        return tracker_.add(slot, context_.settings->parser, lookup_.traffic_time);
    }
    if (!hand_over_unless_owned(packet, parsed.address_fold)) lookup_.add(packet);
}

void Handoff::route_released() {
    // By index: a fragment inside a fragment adds to the list
    for (size_t i = 0; i < released_.size(); ++i) {
        auto [packet, matched] = released_[i];
        if (!matched) {
            context_.counters.count(Event::fragments_unmatched);
            if (context_.settings->ips()) {
                egress_.finish(packet, Disposition::uninspected(false, Cause::fragment_limit));
                continue;
            }
            packet.parsed.give_up_on_fragments();
        }
        step(packet);
    }
    released_.clear();
}

bool Handoff::hand_over_unless_owned(const Packet& packet, uint16_t address_fold) {
    const uint8_t owner = context_.queue_map.owners[packet.parsed.key.link()].owner(address_fold);
    if (owner == context_.thread) return false;
    Outbox& outbox = outboxes_[owner];
    outbox.staged.push_back(packet);
    if (outbox.staged.size() == burst_size) flush(outbox);
    return true;
}

void Handoff::flush(Outbox& outbox) {
    const unsigned taken = outbox.ring->push(outbox.staged);
    context_.counters.put_in_rings += taken;
    context_.counters.events[static_cast<size_t>(Event::handed_over)] += taken;
    // Only the owner knows whether the flow is blocked, so in ips these cannot pass.
    for (const Packet& packet : std::span(outbox.staged).subspan(taken)) {
        egress_.finish(packet, Disposition::uninspected(!context_.settings->ips(), Cause::handoff_full));
    }
    outbox.staged.clear();
}

void Handoff::flush() {
    for (Outbox& outbox : outboxes_) {
        if (!outbox.staged.empty()) flush(outbox);
    }
}

size_t Handoff::room_at_other_cores() const {
    size_t room = SIZE_MAX;
    for (const Outbox& outbox : outboxes_) {
        if (outbox.ring == nullptr) continue;
        const unsigned limit = outbox.ring->capacity() / 4;
        room = std::min<size_t>(room, limit - std::min(limit, outbox.ring->size()));
    }
    return room;
}

bool Handoff::poll() {
    bool worked = false;
    for (PrivateRing<Packet>* ring : inbound_) {
        if (room_ == 0 && ring->size() < ring->capacity() / 2) continue;
        std::array<Packet, burst_size> packets;
        const unsigned count = ring->pop(packets);
        room_ -= std::min<size_t>(room_, count);
        context_.counters.taken_from_rings += count;
        for (const Packet& packet : std::span(packets.data(), count)) route(packet);
        worked |= count != 0;
    }
    return worked;
}

void Handoff::expire(Nanoseconds traffic_time) {
    if (tracker_.held() == 0) return;
    tracker_.expire(traffic_time);
    route_released();
}

}  // namespace idslb
