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

OffloadLink::OffloadLink(RxContext& context, OffloadRings* rings, const Copies& copies)
    : context_(context), rings_(rings), copies_(copies) {
    if (rings == nullptr) return;
    to_withdraw_.reserve(context.flows.capacity());
    held_.reserve(max_held);
    released_.reserve(max_held);
}

// Only what took the parser's short path is offered. That rules out tunnels and their ports.
void OffloadLink::sample(const Packet& packet, FlowId id) {
    const Flow& flow = context_.flows[id];
    const bool blocked = flow.state == FlowState::blocked;
    const bool room_to_spare = rings_->requests.size() < rings_->requests.capacity() / 2;
    if (packet.parsed.traits != 0 || context_.flows.extra(id).withdrawing ||
        (blocked && !context_.settings->enforcing) || !room_to_spare)
        return;
    const bool first = !flow.has(Flow::offloaded);
    if (first && copies_.wants(packet.parsed.name())) return;
    rings_->requests.push({first ? OffloadRequest::first_sample : OffloadRequest::sample,
                           !blocked && context_.queue_map.mode != Mode::ids, packet.port,
                           packet.parsed.direction, id, packet.length, first_tag(packet),
                           packet.parsed.name()});
    if (first) context_.flows.set_offloaded(id, true);
}

void OffloadLink::note_new_flow(const Packet& packet) {
    const uint32_t link = 1U << packet.parsed.key.link();
    if (rings_ != nullptr && (tagged_links_ & link) == 0 && first_tag(packet))
        rings_->tagged_links = tagged_links_ |= link;
}

void OffloadLink::note_closing(FlowId id) {
    if (context_.flows[id].has(Flow::offloaded))
        rings_->requests.push({.kind = OffloadRequest::closing, .flow = id});
}

void OffloadLink::withdraw(FlowId id) {
    FlowExtra& extra = context_.flows.extra(id);
    if (!context_.flows[id].has(Flow::offloaded) || extra.withdrawing) return;
    extra.withdrawing = true;
    to_withdraw_.push_back(id);
}

void OffloadLink::hold_until_withdrawn(const Packet& packet, FlowId id) {
    withdraw(id);
    if (held_.size() == max_held)
        return context_.egress.finish(packet, Disposition::uninspected(!context_.ips, Cause::opening_limit));
    held_.emplace_back(id, packet);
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

void OffloadLink::take(const OffloadEvent& events) {
    Flow& flow = context_.flows[events.flow];
    flow.last_seen = context_.flow_clock;
    flow.counters.packets[events.direction] += events.packets;
    flow.counters.bytes[events.direction] += events.bytes;
    if (flow.is_exempt()) context_.rule_counts[flow.rule].add(events.packets, events.bytes);
    if (!events.gone) return;
    context_.flows.set_offloaded(events.flow, false);
    context_.flows.extra(events.flow).withdrawing = false;
    std::erase_if(held_, [&](const auto& held) {
        if (held.first == events.flow) released_.push_back(held.second);
        return held.first == events.flow;
    });
}

}  // namespace idslb
