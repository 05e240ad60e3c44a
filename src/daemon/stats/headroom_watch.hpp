#pragma once

#include <deque>

#include "balance/headroom.hpp"
#include "base/json_fwd.hpp"
#include "daemon/stats/losses.hpp"

namespace idslb {

// Gathers the facts of each second, has its headroom judged, and reports the least of the last few. A mean
// over them would hide a heavy flow that keeps one worker busy now and another a moment later.
class HeadroomWatch : Pinned {
public:
    HeadroomWatch(const Settings& settings, const CorePlan& plan, Datapath& datapath)
        : settings_(settings), plan_(plan), datapath_(datapath) {}

    // Call several times a second.
    void note(const Stats& stats);
    // The status must have its workers already.
    void add_to(Json& status) const;

private:
    struct Reading {
        Nanoseconds time;
        Stats stats;
        std::vector<idslb_lane_counters> lanes;
        uint64_t lost_at_cores;
        uint64_t lost_at_workers;
    };

    bool can_be_judged(const Stats& stats) const;
    Reading take_reading(const Stats& stats) const;
    // These six look at the time from `before_` until `now`.
    std::optional<Headroom> judge(const Reading& now) const;
    std::vector<uint8_t> find_busiest_slots(const Reading& now) const;
    std::vector<ThreadFacts> gather_workers(const Reading& now) const;
    std::vector<ThreadFacts> gather_cores(const Reading& now) const;
    idslb_load load_of_slot(size_t slot, const Reading& now) const;
    Demand demand_of_slot(size_t slot, const Reading& now) const;
    HeavyFlows heavy_flows_by(uint8_t FlowSample::* place, size_t number) const;
    const Headroom* least() const;

    const Settings& settings_;
    const CorePlan& plan_;
    Datapath& datapath_;
    std::optional<Reading> before_;
    std::vector<FlowSample> flows_;  // since then
    std::vector<uint8_t> sampled_slots_;
    uint64_t received_ = 0;
    std::deque<std::optional<Headroom>> seconds_;
};

}  // namespace idslb
