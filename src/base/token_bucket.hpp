#pragma once

#include <algorithm>

#include "base/clock.hpp"

namespace idslb {

class TokenBucket {
public:
    TokenBucket(uint64_t per_second, uint64_t burst)
        : interval_(second / per_second), depth_(burst * interval_) {}

    bool take(Nanoseconds now) {
        const Nanoseconds next = std::max(full_at_, now) + interval_;
        if (next > now + depth_) return false;
        full_at_ = next;
        return true;
    }

private:
    Nanoseconds interval_;
    Nanoseconds depth_;
    Nanoseconds full_at_ = 0;
};

}  // namespace idslb
