#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <bit>
#include <span>

#include "flow/flow.hpp"

namespace idslb {

// Hash -> flow id, in buckets of one cache line. A full bucket spills into the next, and counts
// what spilled, so a search stops at the first bucket that never overflowed.
class FlowIndex {
public:
    struct alignas(64) Bucket {
        static constexpr unsigned slots = 8;
        std::array<uint16_t, slots> tags;  // 0 is empty
        std::array<FlowId, slots> ids;
        uint32_t spilled;

        // Bit 2i is set if slot i has this tag.
        unsigned matches(uint16_t tag) const {
#ifdef __SSE2__
            const __m128i all = _mm_load_si128(reinterpret_cast<const __m128i*>(tags.data()));
            return static_cast<unsigned>(
                       _mm_movemask_epi8(_mm_cmpeq_epi16(all, _mm_set1_epi16(static_cast<short>(tag))))) &
                   0x5555;
#else
            unsigned bits = 0;
            for (unsigned i = 0; i < slots; ++i) bits |= (tags[i] == tag ? 1U : 0U) << (2 * i);
            return bits;
#endif
        }
        static unsigned first(unsigned matches) {
            return static_cast<unsigned>(std::countr_zero(matches)) / 2;
        }
    };

    static size_t buckets_for(uint32_t capacity) { return capacity / 6 + 1; }

    explicit FlowIndex(std::span<Bucket> zeroed) : buckets_(zeroed) {}

    void prefetch(uint64_t hash) const { __builtin_prefetch(&buckets_[home(hash)]); }

    // Nearly always the right id if there is one, and otherwise some id that is or was in use, or 0.
    FlowId guess(uint64_t hash) const {
        const Bucket& bucket = buckets_[home(hash)];
        return bucket.ids[Bucket::first(bucket.matches(tag(hash)) | 1U << (2 * Bucket::slots - 2))];
    }

    template <typename Predicate>
    FlowId find(uint64_t hash, Predicate is_wanted) const {
        size_t at = home(hash);
        for (unsigned probe = 0; probe < longest_probe; ++probe, at = next(at)) {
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
    static constexpr unsigned longest_probe = 32;

    static uint16_t tag(uint64_t hash) { return static_cast<uint16_t>(hash >> 48) | 1; }
    size_t home(uint64_t hash) const {
        return (uint64_t{static_cast<uint32_t>(hash)} * buckets_.size()) >> 32;
    }
    size_t next(size_t at) const { return at + 1 == buckets_.size() ? 0 : at + 1; }

    std::span<Bucket> buckets_;
};

}  // namespace idslb
