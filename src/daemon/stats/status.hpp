#pragma once

#include "base/json_fwd.hpp"
#include "daemon/appliance.hpp"

namespace idslb {

// The status document; docs/counters.md describes each field.
Json make_status(Sensor& sensor);
std::string make_status_text(Sensor& sensor);

// "ok", "degraded", or "failed" if the wire does not carry traffic; and the reasons.
Json make_health(const Sensor& sensor, const Readings& readings);
void add_workers(Json& status, const Sensor& sensor, const Readings& readings);

}  // namespace idslb
