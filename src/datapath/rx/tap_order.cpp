#include "datapath/rx/tap_order.hpp"

#include <algorithm>

namespace idslb {
namespace {

constexpr uint64_t ordered_packets = 16;

uint32_t tcp_word(const Packet& packet, size_t offset) {
    return be32(frame_of(packet.mbuf), packet.parsed.transport_offset + offset);
}

}  // namespace

TapOrder::TapOrder(const RxContext& context, FlowClassifier& classifier, Nanoseconds hold)
    : context_(context), classifier_(classifier), flows_(classifier.flows().table()), hold_(hold) {
    held_.reserve(capacity);
}

bool TapOrder::is_early(const Packet& packet, FlowId id) const {
    const ParsedPacket& parsed = packet.parsed;
    if ((parsed.tcp_flags & tcp::ack) == 0 || parsed.has(ParsedPacket::fragmented)) return false;
    const unsigned other = parsed.direction ^ 1U;
    return !flows_[id].connection.has_sent(other) ||
           static_cast<int32_t>(tcp_word(packet, 8) - flows_.extra(id).inspected.next_sequence[other]) > 0;
}

void TapOrder::take(const Packet& packet, FlowId id, uint64_t hash) {
    if (held_.size() == capacity) give_up_on_oldest();
    const auto goes_first = [&](const Held& held) {
        return held.flow == id && held.packet.parsed.direction == packet.parsed.direction;
    };
    const bool ordering = hold_ != 0 && flows_[id].ordering;
    if (ordering &&
        (is_early(packet, id) || (held_count(id) != 0 && std::ranges::any_of(held_, goes_first)))) {
        context_.counters.count(Event::held_for_order);
        held_.push_back({packet, id, hash, context_.now});
        ++held_count(id);
        return;
    }
    pass_on(packet, id, hash);
    if (flows_[id].packets() >= ordered_packets) classifier_.flows().stop_ordering(id);
    release(id, false);
}

void TapOrder::pass_on(const Packet& packet, FlowId id, uint64_t hash) {
    const ParsedPacket& parsed = packet.parsed;
    if (!flows_.still_holds(id, static_cast<uint32_t>(hash)))
        return classifier_.classify_without_flow(packet, no_flow);
    const Flow& flow = flows_[id];
    if (flow.ordering && !parsed.has(ParsedPacket::fragmented)) {
        const uint32_t next = tcp_word(packet, 4) + parsed.payload_length +
                              ((parsed.tcp_flags & (tcp::syn | tcp::fin)) != 0 ? 1 : 0);
        const auto& known = flows_.extra(id).inspected.next_sequence;
        if (!flow.connection.has_sent(parsed.direction) ||
            static_cast<int32_t>(next - known[parsed.direction]) > 0)
            classifier_.flows().note_sequence(id, parsed.direction, next);
    }
    classifier_.classify(packet, {id, hash});
}

// Each release may free another, so the search starts again after each.
void TapOrder::release(FlowId id, bool all) {
    std::array<bool, 2> blocked{};
    for (size_t i = 0; i < held_.size() && held_count(id) != 0;) {
        const unsigned direction = held_[i].packet.parsed.direction;
        const bool waits = held_[i].flow != id || (!all && flows_[id].ordering &&
                                                   (blocked[direction] || is_early(held_[i].packet, id)));
        if (waits) {
            blocked[direction] |= held_[i++].flow == id;
            continue;
        }
        const Held freed = held_[i];
        held_.erase(held_.begin() + static_cast<std::ptrdiff_t>(i));
        --held_count(id);
        pass_on(freed.packet, id, freed.hash);
        blocked = {};
        i = 0;
    }
}

// A packet was lost, or only one direction is tapped. The flow waits no more.
void TapOrder::give_up_on_oldest() {
    const FlowId id = held_.front().flow;
    context_.counters.count(Event::order_timeouts);
    classifier_.flows().stop_ordering(id);
    release(id, true);
}

void TapOrder::expire(Nanoseconds now) {
    while (!held_.empty() && held_.front().since + hold_ <= now) give_up_on_oldest();
}

}  // namespace idslb
