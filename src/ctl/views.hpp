#pragma once

#include "control/json_fwd.hpp"

// Each command's result, for people.
namespace idslb {

void print_status(const Json& status);

}  // namespace idslb
