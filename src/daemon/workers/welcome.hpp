#pragma once

#include "balance/queue_plan.hpp"
#include "config/settings.hpp"
#include "idslb/abi.h"

namespace idslb {

// What an instance is told when it attaches, but for its slots and the shared memory.
idslb_welcome make_welcome(const Settings& settings, const CorePlan& plan, const QueuePlan& queues,
                           unsigned instance, const std::vector<uint8_t>& slots);

}  // namespace idslb
