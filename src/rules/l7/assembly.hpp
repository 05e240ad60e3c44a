#pragma once

#include <algorithm>
#include <array>

#include "packet/bytes.hpp"

namespace idslb {

// The first `capacity` bytes of a stream, from pieces in any order. Call reset() first.
template <size_t capacity>
class Assembly {
public:
    void reset() { count_ = 0; }

    // False if the piece contradicts an earlier one, or leaves too many gaps.
    bool add(uint64_t offset, Bytes piece) {
        if (offset >= capacity || piece.empty()) return true;
        piece = piece.first(std::min(piece.size(), capacity - offset));
        Range joined{static_cast<uint32_t>(offset), static_cast<uint32_t>(offset + piece.size())};
        const Range added = joined;
        size_t kept = 0;
        for (const Range range : std::span(ranges_).first(count_)) {
            const uint32_t begin = std::max(range.begin, added.begin);
            const uint32_t end = std::min(range.end, added.end);
            if (begin > end) {
                ranges_[kept++] = range;
                continue;
            }
            if (!std::equal(bytes_.data() + begin, bytes_.data() + end, piece.data() + (begin - offset)))
                return false;
            joined = {std::min(joined.begin, range.begin), std::max(joined.end, range.end)};
        }
        if (kept == ranges_.size()) return false;
        std::ranges::copy(piece, bytes_.data() + offset);
        ranges_[kept] = joined;
        count_ = kept + 1;
        return true;
    }

    // Up to the first gap.
    Bytes start() const {
        for (const Range& range : std::span(ranges_).first(count_)) {
            if (range.begin == 0) return {bytes_.data(), range.end};
        }
        return {};
    }
    bool is_empty() const { return count_ == 0; }
    bool is_full() const { return start().size() == capacity; }

private:
    struct Range {
        uint32_t begin;
        uint32_t end;
    };

    size_t count_;
    std::array<Range, 32> ranges_;
    std::array<uint8_t, capacity> bytes_;
};

}  // namespace idslb
