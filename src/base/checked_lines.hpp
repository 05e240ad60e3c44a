// The lines of a file that is added to: the CRC-32 of some JSON in hex, a space, and that JSON.
#pragma once

#include <string>
#include <string_view>

#include "base/json_fwd.hpp"

namespace idslb {

std::string checked_line_of(const Json& record);
// `line` is without its end. The result is not an object if the line is damaged or too long.
Json record_of_checked_line(std::string_view line, size_t max_bytes);

}  // namespace idslb
