#include "datapath/flows/flow_lookup.hpp"
#include "base/hot_loop.hpp"

namespace idslb {

[[gnu::always_inline]] inline void FlowLookup::hash(Burst& burst) const {
    const KeyedHash secret = classifier_.flows().table().secret();
    const size_t count = burst.count;
    uint64_t ipv6 = 0;
    for (size_t i = 0; i < count; ++i) {
        burst.hashes[i] = burst.packets[i].parsed.key.hash(secret);
        ipv6 |= uint64_t{burst.packets[i].parsed.key.is_ipv6()} << i;
    }
    burst.ipv6 = ipv6;
    if (!fanout_.is_active()) return;
    for (size_t i = 0; i < count; ++i) fanout_.note_flow(burst.packets[i], burst.hashes[i]);
}

// Returns a bit for each IPv6 packet whose guess has other addresses.
[[gnu::always_inline]] inline uint64_t FlowLookup::check_addresses(const Burst& burst) const {
    const FlowTable& flows = classifier_.flows().table();
    uint64_t wrong = 0;
    for_each_bit(burst.ipv6 & first_bits(burst.count), [&](size_t i) {
        wrong |= uint64_t{!flows.has_addresses(burst.guesses[i], burst.packets[i].parsed.ipv6)} << i;
    });
    return wrong;
}

uint64_t FlowLookup::find_traced(const Burst& burst) const {
    uint64_t traced = 0;
    for (size_t i = 0; i < burst.count; ++i) traced |= uint64_t{classifier_.is_traced(burst.packets[i])} << i;
    return traced;
}

// Decides the earlier burst, and fetches what the later one will need. Prefetches go out a few at a time: a
// long run of them overflows the core's queue of misses, and single ones wait for each other's page walks.
IDSLB_HOT_LOOP void FlowLookup::advance() {
    constexpr size_t stride = 8;
    constexpr size_t lag = 2 * stride;  // from an index line's prefetch to its use
    classifier_.flows().set_time(context_.now, traffic_time);
    Burst& later = *std::exchange(filling_, fetching_);
    Burst& earlier = *std::exchange(fetching_, &later);
    if (duplicates_.is_on()) [[unlikely]]
        later.count = duplicates_.remove({later.packets.data(), later.count});
    hash(later);
    uint64_t go_the_long_way = check_addresses(earlier);
    if (classifier_.is_tracing()) [[unlikely]]
        go_the_long_way |= find_traced(earlier);

    const FlowTable& flows = classifier_.flows().table();
    const FlowIndex index = flows.index();
    const Flow* const entries = &flows[0];
    const FlowClassifier::Burst constants = classifier_.start_burst();
    const bool may_follow = classifier_.may_follow_flows();
    const size_t to_fetch = later.count;
    const size_t to_decide = std::exchange(earlier.count, 0);
    uint64_t doubtful = 0;
    for (size_t at = 0; at < std::max(to_fetch + lag, to_decide); at += stride) {
        for (size_t i = at; i < std::min(at + stride, to_fetch); ++i) index.prefetch(later.hashes[i]);
        for (size_t i = at; i < std::min(at + stride, to_decide); ++i) {
            const Packet& packet = earlier.packets[i];
            const FlowRef ref{earlier.guesses[i], earlier.hashes[i]};
            const Flow& flow = entries[ref.id];
            if (i + stride < to_decide) {
                const FlowId ahead = earlier.guesses[i + stride];
                // Some entries are not in the cache even a burst after their first prefetch.
                __builtin_prefetch(&entries[ahead], 1);
                if (may_follow) flows.prefetch_progress(ahead * without_branch(entries[ahead].needs_l7));
            }
            // A guess may be wrong, or stale by its turn. An ended flow's key or state then no longer fits.
            if ((go_the_long_way >> i & 1) != 0 || flow.key != packet.parsed.key ||
                !classifier_.take_short_cut(constants, packet, flow, ref)) [[unlikely]]
                decide_slowly(packet, ref.hash);
        }
        for (size_t i = at - lag; at >= lag && i < std::min(at - lag + stride, to_fetch); ++i) {
            const FlowIndex::Guess guess = index.guess(later.hashes[i]);
            __builtin_prefetch(&entries[later.guesses[i] = guess.id], 1);
            flows.prefetch_addresses(guess.id * (later.ipv6 >> i & 1));
            if (constants.shares_link) [[unlikely]]
                classifier_.flows().prefetch_sequences(guess.id);
            doubtful |= uint64_t{guess.is_doubtful} << i;
        }
    }
    for_each_bit(doubtful, [&](size_t i) {
        index.find(later.hashes[i], [&](FlowId id) {
            __builtin_prefetch(&entries[later.guesses[i] = id], 1);
            return false;
        });
    });
}

void FlowLookup::decide_slowly(const Packet& packet, uint64_t hash) {
    const FlowRef flow = classifier_.locate(packet, hash);
    if (packet.parsed.has(ParsedPacket::related)) return classifier_.classify_without_flow(packet, flow.id);
    if (flow.id == no_flow) {
        context_.counters.count(Event::untracked);
        classifier_.classify_without_flow(packet, no_flow);
    } else if (classifier_.flows().table()[flow.id].ordering) {
        order_.take(packet, flow.id, flow.hash);
    } else {
        classifier_.classify(packet, flow);
    }
}

}  // namespace idslb
