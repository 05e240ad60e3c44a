#pragma once

#include "base/json_fwd.hpp"
#include "cli/doctor/host.hpp"

namespace idslb {

// The host's ports, and a commented sensor.toml that listens on the likeliest.
Json suggest_config(const Host& host);
// As many workers as the appliance's own threads leave CPUs for.
size_t suggest_threads(const Host& host);

}  // namespace idslb
