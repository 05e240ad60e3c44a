#pragma once

#include <string>

#include "base/json_fwd.hpp"

namespace idslb {

// The status document's numbers, in Prometheus's text format.
std::string metrics_of(const Json& status);

}  // namespace idslb
