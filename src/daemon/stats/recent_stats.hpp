#pragma once

#include "base/json_fwd.hpp"
#include "daemon/stats/losses.hpp"

namespace idslb {

// Losses by place, and what the last few seconds were like.
class RecentStats {
public:
    explicit RecentStats(Datapath& datapath) : datapath_(datapath) { note(datapath.read()); }

    // Call at least once a second.
    void note(const Stats& stats);
    void add_to(Json& status, const Stats& stats) const;
    double busy_percent_of(uint8_t slot, const Stats& stats) const;

private:
    struct Sample {
        Nanoseconds time;
        Stats stats;
        Losses losses;
    };

    Sample sample(const Stats& stats) const;

    Datapath& datapath_;
    std::deque<Sample> samples_;
};

}  // namespace idslb
