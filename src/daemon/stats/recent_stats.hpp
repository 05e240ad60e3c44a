#pragma once

#include "base/json_fwd.hpp"
#include "datapath/datapath.hpp"

namespace idslb {

// Losses by place, and what the last few seconds were like.
class Pulse {
public:
    explicit Pulse(Datapath& datapath) : datapath_(datapath) { note(datapath.read()); }

    // Call at least once a second.
    void note(const Readings& readings);
    void add_to(Json& status, const Readings& readings) const;

private:
    static constexpr auto places = std::to_array<std::string_view>(
        {"nic", "mempool", "ring", "worker_full", "worker_away", "malformed", "tx"});

    struct Sample {
        Nanoseconds time;
        Readings readings;
        std::array<uint64_t, places.size()> losses;
    };

    Sample sample(const Readings& readings) const;

    Datapath& datapath_;
    std::deque<Sample> samples_;
};

}  // namespace idslb
