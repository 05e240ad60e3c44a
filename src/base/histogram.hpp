#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>

namespace idslb {

// Counts values in buckets that are an eighth of an octave wide.
struct Histogram {
    std::array<uint64_t, 496> counts{};

    void add(uint64_t value) {
        const unsigned octave = std::max(4, static_cast<int>(std::bit_width(value))) - 4;
        ++counts[size_t{8} * octave + (value >> octave)];
    }

    // The top of the bucket that holds it; 0 if there are no values.
    uint64_t quantile(double share) const {
        const auto wanted =
            share * static_cast<double>(std::accumulate(counts.begin(), counts.end(), uint64_t{0}));
        size_t bucket = 0;
        for (uint64_t seen = counts[0]; static_cast<double>(seen) < wanted; seen += counts[bucket]) ++bucket;
        return bucket < 16 ? bucket : ((bucket % 8 + 9) << (bucket / 8 - 1)) - 1;
    }
};

}  // namespace idslb
