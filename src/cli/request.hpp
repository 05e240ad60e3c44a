#pragma once

#include <string>

#include "api/client.hpp"
#include "base/arguments.hpp"

namespace idslb {

// From --name or --config.
std::string appliance_name(const Arguments& arguments);
// The words after the command.
std::string operand_of(const Arguments& arguments);

}  // namespace idslb
