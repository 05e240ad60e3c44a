#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <bit>
#include <span>

#include "flow/flow.hpp"

namespace idslb {

// Hash -> flow id, in buckets of one cache line. A full bucket spills into the next, and counts
// what spilled, so a search stops at the first bucket that never overflowed.
class FlowIndex {
public:
    struct alignas(64) Bucket {
        static constexpr unsigned slots = 12;
        std::array<uint8_t, slots> tags;  // 0 is empty
        uint32_t spilled;
        std::array<FlowId, slots> ids;

        // Bit i is set if slot i has this tag.
        unsigned matches(uint8_t tag) const {
#ifdef __SSE2__
            const __m128i all = _mm_load_si128(reinterpret_cast<const __m128i*>(this));
            const int bits = _mm_movemask_epi8(_mm_cmpeq_epi8(all, _mm_set1_epi8(static_cast<char>(tag))));
            return static_cast<unsigned>(bits) & ((1U << slots) - 1);
#else
            unsigned bits = 0;
            for (unsigned i = 0; i < slots; ++i) bits |= (tags[i] == tag ? 1U : 0U) << i;
            return bits;
#endif
        }
        static unsigned first(unsigned matches) { return static_cast<unsigned>(std::countr_zero(matches)); }
    };
    static_assert(sizeof(Bucket) == 64);

    // Two thirds full when the table is, and then three guesses in a hundred are wrong.
    static size_t buckets_for(uint32_t capacity) { return (capacity + 7) / 8; }

    explicit FlowIndex(std::span<Bucket> zeroed) : buckets_(zeroed) {}

    void prefetch(uint64_t hash) const { __builtin_prefetch(&buckets_[home(hash)]); }

    // Nearly always the right id if there is one, and otherwise some id that is or was in use, or 0.
    struct Guess {
        FlowId id;
        bool is_doubtful;  // not exactly one entry of the bucket has the tag
    };
    Guess guess(uint64_t hash) const {
        const Bucket& bucket = buckets_[home(hash)];
        const unsigned matches = bucket.matches(tag(hash));
        return {bucket.ids[Bucket::first(matches | 1U << (Bucket::slots - 1))], std::popcount(matches) != 1};
    }

    template <typename Predicate>
    FlowId find(uint64_t hash, Predicate is_wanted) const {
        size_t at = home(hash);
        for (unsigned probe = 0; probe < max_probe; ++probe, at = next(at)) {
            const Bucket& bucket = buckets_[at];
            for (unsigned matches = bucket.matches(tag(hash)); matches != 0; matches &= matches - 1) {
                if (is_wanted(bucket.ids[Bucket::first(matches)])) return bucket.ids[Bucket::first(matches)];
            }
            if (bucket.spilled == 0) break;
        }
        return no_flow;
    }

    bool insert(uint64_t hash, FlowId id);
    void erase(uint64_t hash, FlowId id);

private:
    static constexpr unsigned max_probe = 32;

    static uint8_t tag(uint64_t hash) { return static_cast<uint8_t>(std::max<uint64_t>(hash >> 56, 1)); }
    size_t home(uint64_t hash) const {
        return (uint64_t{static_cast<uint32_t>(hash)} * buckets_.size()) >> 32;
    }
    size_t next(size_t at) const { return at + 1 == buckets_.size() ? 0 : at + 1; }

    std::span<Bucket> buckets_;
};

}  // namespace idslb
