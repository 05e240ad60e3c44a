#include "datapath/flow_lookup.hpp"

namespace idslb {

void FlowLookup::flush() {
    const size_t count = std::exchange(count_, 0);
    const FlowTable& flows = context_.flows;
    std::array<FlowId, burst_size> guesses;
    for (size_t i = 0; i < count; ++i) {
        const FlowId id = guesses[i] = flows.index().guess(hashes_[i]);
        if (id == no_flow) continue;
        __builtin_prefetch(&flows[id], 1);
        if (packets_[i].parsed.key.is_ipv6()) [[unlikely]]
            __builtin_prefetch(&flows.extra(id));
    }
    // A guess may be stale by its turn. An ended flow's key or state then no longer fits.
    for (size_t i = 0; i < count; ++i) {
        const Packet& packet = packets_[i];
        if (guesses[i] == no_flow || !flows.is(guesses[i], packet.parsed.key, packet.parsed.ipv6) ||
            !decider_.decide_quickly(packet, guesses[i], hashes_[i])) [[unlikely]] {
            decide_slowly(packet, hashes_[i]);
        }
    }
}

void FlowLookup::decide_slowly(const Packet& packet, uint64_t hash) {
    const ParsedPacket& parsed = packet.parsed;
    FlowId id =
        parsed.has(ParsedPacket::not_ip) ? no_flow : context_.flows.find(hash, parsed.key, parsed.ipv6);
    if (parsed.has(ParsedPacket::guest)) return decider_.decide_without_flow(packet, id);
    if (id == no_flow) id = keeper_.start(packet, hash);
    if (id == no_flow) {
        context_.counters.count(Event::untracked);
        decider_.decide_without_flow(packet, no_flow);
    } else if (context_.flows[id].has(Flow::ordering)) {
        order_.take(packet, id, hash);
    } else {
        decider_.decide(packet, id, hash);
    }
}

}  // namespace idslb
