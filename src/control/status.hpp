#pragma once

#include "control/json_fwd.hpp"
#include "control/sensor.hpp"

namespace idslb {

// The status document; docs/counters.md describes each field.
Json make_status(Sensor& sensor);
std::string make_status_text(Sensor& sensor);

}  // namespace idslb
