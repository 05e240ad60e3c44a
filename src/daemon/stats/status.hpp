#pragma once

#include "base/json_fwd.hpp"
#include "daemon/appliance.hpp"

namespace idslb {

// The status document; docs/counters.md describes each field.
Json make_status(Appliance& appliance);

void add_workers(Json& status, const Appliance& appliance, const Stats& stats);

}  // namespace idslb
