#pragma once

#include <array>
#include <optional>
#include <utility>

#include "base/clock.hpp"

namespace idslb {

// Passes the loss of one port's link on to its peer. A port that we hold down, or have only just
// let go, proves nothing by having no link: else the two would hold each other down.
class LinkPair {
public:
    static constexpr Nanoseconds time_to_negotiate = 10 * second;

    explicit LinkPair(Nanoseconds now) : excused_until_{now + time_to_negotiate, now + time_to_negotiate} {}

    // Returns the side to hold down.
    std::optional<unsigned> update(std::array<bool, 2> up, Nanoseconds now) {
        if (held_) {
            if (up[*held_ ^ 1]) excused_until_[*std::exchange(held_, std::nullopt)] = now + time_to_negotiate;
            return held_;
        }
        for (unsigned side = 0; side < 2; ++side) {
            if (up[side]) excused_until_[side] = 0;
            if (!up[side] && up[side ^ 1] && now >= excused_until_[side]) held_ = side ^ 1;
        }
        return held_;
    }

private:
    std::array<Nanoseconds, 2> excused_until_;
    std::optional<unsigned> held_;
};

}  // namespace idslb
