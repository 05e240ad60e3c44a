#pragma once

#include "config/settings.hpp"
#include "idslb/abi.h"
#include "balance/core_plan.hpp"

namespace idslb {

// What an instance is told when it attaches, but for its seats and the shared memory.
idslb_welcome make_welcome(const Settings& settings, const CorePlan& plan, unsigned instance, bool replay);

}  // namespace idslb
