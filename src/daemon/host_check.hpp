#pragma once

#include "base/json_fwd.hpp"
#include "config/settings.hpp"

namespace idslb {

// --check-host, which `doctor` runs. It makes the start's own checks, as far as they change nothing, and
// returns a list with the "check" and the "problem" of each that fails.
Json check_host(const Settings& settings);

}  // namespace idslb
