#include "datapath/flows/offload_link.hpp"

#include "dpdk/mbuf.hpp"

namespace idslb {

namespace {

std::optional<uint16_t> first_tag(const Packet& packet) {
    const Bytes frame = frame_of(packet.mbuf);
    const bool tagged = be16(frame, 12) != ETHERTYPE_IP && be16(frame, 12) != ETHERTYPE_IPV6;
    return tagged ? std::optional<uint16_t>(be16(frame, 14) & 0xfff) : std::nullopt;
}

}  // namespace

OffloadLink::OffloadLink(const RxContext& context, FlowStateMachine& flows, uint32_t capacity,
                         OffloadRings* rings, const CopyFanout& copies)
    : context_(context), flows_(flows), rings_(rings), copies_(copies) {
    if (rings == nullptr) return;
    to_withdraw_.reserve(capacity);
    held_.reserve(max_held);
    released_.reserve(max_held);
}

// Only what took the parser's short path is offered. That rules out tunnels and their ports.
void OffloadLink::sample(const Packet& packet, FlowId id) {
    const Flow& flow = flows_.table()[id];
    const bool blocked = flow.state == FlowState::blocked;
    const bool room_to_spare = rings_->requests.size() < rings_->requests.capacity() / 2;
    if (packet.parsed.traits != 0 || flows_.table().extra(id).withdrawing ||
        (blocked && !context_.settings->enforcing) || !room_to_spare)
        return;
    const bool first = !flow.offloaded;
    if (first && copies_.wants(packet.parsed.name())) return;
    rings_->requests.push({first ? OffloadRequest::first_sample : OffloadRequest::sample,
                           !blocked && context_.settings->mode != Mode::ids, packet.port,
                           packet.parsed.direction, id, packet.length, first_tag(packet),
                           packet.parsed.name()});
    if (first) flows_.on_offloaded(id);
}

void OffloadLink::note_new_flow(const Packet& packet) {
    const uint32_t link = 1U << packet.parsed.key.link();
    if (rings_ != nullptr && (tagged_links_ & link) == 0 && first_tag(packet))
        rings_->tagged_links = tagged_links_ |= link;
}

void OffloadLink::note_closing(FlowId id) {
    rings_->requests.push({.kind = OffloadRequest::closing, .flow = id});
}

bool OffloadLink::hold_until_withdrawn(const Packet& packet, FlowId id) {
    if (held_.size() == max_held) return false;
    held_.emplace_back(id, packet);
    return true;
}

std::span<const Packet> OffloadLink::poll() {
    if (rings_ == nullptr) return {};
    while (!to_withdraw_.empty() &&
           rings_->requests.push({.kind = OffloadRequest::withdraw, .flow = to_withdraw_.back()}))
        to_withdraw_.pop_back();
    released_.clear();
    std::array<OffloadEvent, burst_size> events;
    for (const OffloadEvent& item : std::span(events.data(), rings_->events.pop(events))) take(item);
    return released_;
}

void OffloadLink::take(const OffloadEvent& event) {
    flows_.on_nic_counts(event.flow, event.direction, event.packets, event.bytes, read_clock(CLOCK_REALTIME));
    if (!event.gone) return;
    flows_.on_withdrawn(event.flow);
    std::erase_if(held_, [&](const auto& held) {
        if (held.first == event.flow) released_.push_back(held.second);
        return held.first == event.flow;
    });
}

}  // namespace idslb
