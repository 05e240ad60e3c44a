#include "datapath/flows/flow_lookup.hpp"
#include "base/hot_loop.hpp"

namespace idslb {

// The prefetches have short loops of their own. One that misses the TLB holds up the instructions
// behind it, so only in a short loop do many page walks overlap.
IDSLB_HOT_LOOP void FlowLookup::decide_all() {
    const size_t count = std::exchange(count_, 0);
    classifier_.flows().set_time(context_.now, traffic_time);
    const FlowTable& flows = classifier_.flows().table();
    const FlowIndex index = flows.index();
    const KeyedHash secret = flows.secret();
    const Flow* const entries = &flows[0];
    std::array<uint64_t, burst_size> hashes;
    std::array<FlowId, burst_size> guesses;

    uint64_t ipv6 = 0;
    for (size_t i = 0; i < count; ++i) {
        index.prefetch(hashes[i] = packets_[i].parsed.key.hash(secret));
        ipv6 |= uint64_t{packets_[i].parsed.key.is_ipv6()} << i;
    }
    if (fanout_.is_active()) [[unlikely]] {
        for (size_t i = 0; i < count; ++i) fanout_.note_flow(packets_[i], hashes[i]);
    }
    for (size_t i = 0; i < count; ++i) __builtin_prefetch(&entries[guesses[i] = index.guess(hashes[i])], 1);
    for_each_bit(ipv6, [&](size_t i) { flows.prefetch_addresses(guesses[i]); });
    if (classifier_.may_follow_flows()) {
        uint64_t followed = 0;
        for (size_t i = 0; i < count; ++i) followed |= uint64_t{entries[guesses[i]].has(Flow::needs_l7)} << i;
        for_each_bit(followed, [&](size_t i) { flows.prefetch_progress(guesses[i]); });
    }

    // A guess may be wrong, or stale by its turn. An ended flow's key or state then no longer fits.
    const FlowClassifier::Burst burst = classifier_.start_burst();
    for (size_t i = 0; i < count; ++i) {
        const Packet& packet = packets_[i];
        if (!flows.is(guesses[i], packet.parsed.key, packet.parsed.ipv6) ||
            !classifier_.take_short_cut(burst, packet, entries[guesses[i]], {guesses[i], hashes[i]}))
            [[unlikely]]
            decide_slowly(packet, hashes[i]);
    }
}

void FlowLookup::decide_slowly(const Packet& packet, uint64_t hash) {
    const FlowRef flow = classifier_.locate(packet, hash);
    if (packet.parsed.has(ParsedPacket::related)) return classifier_.classify_without_flow(packet, flow.id);
    if (flow.id == no_flow) {
        context_.counters.count(Event::untracked);
        classifier_.classify_without_flow(packet, no_flow);
    } else if (classifier_.flows().table()[flow.id].has(Flow::ordering)) {
        order_.take(packet, flow.id, flow.hash);
    } else {
        classifier_.classify(packet, flow);
    }
}

}  // namespace idslb
