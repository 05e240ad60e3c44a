#pragma once

#include <memory>

#include "balance/placement.hpp"
#include "balance/worker_groups.hpp"
#include "flow/policy.hpp"

namespace idslb {

// All that the control thread may change while packets flow. Immutable once published.
struct Snapshot : FlowPolicy {
    PlacementHash placement;
    std::vector<std::shared_ptr<const WorkerGroups>> groups{};  // for each link
    std::vector<uint8_t> slots{};                               // where each worker's new flows go
    Nanoseconds freeze_timeout = 0;                             // 0 is never
    bool logs_events = false;
};

}  // namespace idslb
