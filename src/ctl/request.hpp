#pragma once

#include <string>

#include "control/json_fwd.hpp"

namespace idslb {

// Sends one request to the named appliance. Throws its error, if it answers with one.
// A timeout of 0 waits for as long as it takes.
Json ask_appliance(const std::string& name, const Json& request, unsigned timeout_seconds = 30);

}  // namespace idslb
