#pragma once

#include "base/json_fwd.hpp"
#include "daemon/appliance.hpp"

namespace idslb {

// The status document; docs/counters.md describes each field.
Json make_status(Appliance& appliance);
std::string make_status_text(Appliance& appliance);

// "ok", "degraded", or "failed" if the wire does not carry traffic; and the reasons.
Json make_health(const Appliance& appliance, const Stats& stats);
void add_workers(Json& status, const Appliance& appliance, const Stats& stats);

}  // namespace idslb
