#pragma once

#include "control/json_fwd.hpp"

// Each command's result, for people.
namespace idslb {

void print_status(const Json& status);
void print_explanation(const Json& report);

}  // namespace idslb
