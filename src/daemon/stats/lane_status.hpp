#pragma once

#include <span>

#include "api/lane_facts.hpp"
#include "base/json_fwd.hpp"
#include "config/settings.hpp"
#include "idslb/abi.h"

namespace idslb {

// The status document's "fast_lane", from what the worker threads have counted.
Json describe_fast_lane(std::optional<FastLane> setting, const LaneFacts& facts,
                        std::span<const idslb_lane_counters> lanes);

}  // namespace idslb
