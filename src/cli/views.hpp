#pragma once

#include <string_view>

#include "base/json_fwd.hpp"

namespace idslb {

// A command's result, for people.
void print_result(std::string_view command, const Json& result);
void print_trace(const Json& trace);
void print_status(const Json& status);

}  // namespace idslb
