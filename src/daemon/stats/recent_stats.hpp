#pragma once

#include "base/json_fwd.hpp"
#include "datapath/datapath.hpp"

namespace idslb {

// Losses by place, and what the last few seconds were like.
class RecentStats {
public:
    explicit RecentStats(Datapath& datapath) : datapath_(datapath) { note(datapath.read()); }

    // Call at least once a second.
    void note(const Stats& stats);
    void add_to(Json& status, const Stats& stats) const;

private:
    static constexpr auto places = std::to_array<std::string_view>(
        {"nic", "mempool", "ring", "worker_full", "worker_away", "malformed", "tx"});

    struct Sample {
        Nanoseconds time;
        Stats stats;
        std::array<uint64_t, places.size()> losses;
    };

    Sample sample(const Stats& stats) const;

    Datapath& datapath_;
    std::deque<Sample> samples_;
};

}  // namespace idslb
