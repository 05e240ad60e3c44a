#pragma once

#include "base/json_fwd.hpp"
#include "cli/doctor/host.hpp"

namespace idslb {

// The host's ports, and a commented sensor.toml that listens on the likeliest.
Json suggest_config(const Host& host);

}  // namespace idslb
