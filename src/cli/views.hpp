#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.hpp"

namespace idslb {

// A command's result, for people.
void print_result(std::string_view command, const Json& result);
void print_trace(const Json& trace);
void print_status(const Json& status);
std::vector<std::string> lines_of_headroom(const Json& status, size_t width = SIZE_MAX);

}  // namespace idslb
