#pragma once

#include "base/json_fwd.hpp"
#include "daemon/workers/worker_process.hpp"
#include "daemon/workers/worker_slots.hpp"

namespace idslb {

// All that the worker manager's parts need of the world. A unit test fakes the path, the launcher and the
// clock.
struct WorkerContext {
    const Settings& settings;
    WorkerSlots& path;
    Launcher launch;
    std::function<Nanoseconds()> now;
    std::string runtime_folder;
    bool replaces_lost_workers;  // or else the loss of one ends the run
};

// Takes the result of a command, or its failure.
using Answer = std::function<void(const Json&)>;

}  // namespace idslb
