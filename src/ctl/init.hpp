#pragma once

#include "control/json_fwd.hpp"
#include "ctl/host.hpp"

namespace idslb {

// The host's ports, and a commented sensor.toml that listens on the likeliest.
Json suggest_config(const Host& host);

}  // namespace idslb
