#pragma once

#include "base/arguments.hpp"
#include "base/json_fwd.hpp"

// The commands that write packets. Their reports go to standard error if the packets take standard output.
namespace idslb {

Json query_recording(const Arguments& arguments);
Json capture_live(const Arguments& arguments);

}  // namespace idslb
