#pragma once

#include "control/roster.hpp"
#include "control/supervisor.hpp"

namespace idslb {

// The parts of a running appliance, as commands and the status document see them.
struct Sensor {
    Settings& settings;
    const CorePlan& plan;
    EventLoop& loop;
    Datapath& datapath;
    Roster& roster;
    Supervisor& supervisor;
    Nanoseconds started = monotonic_time();
};

}  // namespace idslb
