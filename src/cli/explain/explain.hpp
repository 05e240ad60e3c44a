#pragma once

#include "base/json_fwd.hpp"
#include "config/settings.hpp"

namespace idslb {

// How `settings` would spread a capture over `workers` threads, with advice.
Json explain_capture(const std::string& path, Settings settings, unsigned workers, size_t limit);

}  // namespace idslb
