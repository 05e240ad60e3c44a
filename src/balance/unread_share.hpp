#pragma once

#include <array>
#include <deque>

#include "base/clock.hpp"
#include "idslb/abi.h"

namespace idslb {

// Decides whether the workers leave too much of the payload unread.
class UnreadShare {
public:
    using Counts = std::array<idslb_payload_count, IDSLB_UNREAD_COUNT>;  // by idslb_unread

    // Call several times a second, with the totals since the start.
    void note(const Counts& totals, Nanoseconds now);

    // These are of the bytes of the last few seconds.
    double share() const { return share_; }
    idslb_unread main_reason() const { return main_reason_; }
    bool is_too_high() const { return is_too_high_; }

private:
    struct Sample {
        Nanoseconds time;
        Counts totals;
    };

    Counts growth_since(const Counts& totals, Nanoseconds now, Nanoseconds age) const;

    std::deque<Sample> samples_;
    double share_ = 0;
    idslb_unread main_reason_ = IDSLB_READ;
    bool is_too_high_ = false;
};

}  // namespace idslb
