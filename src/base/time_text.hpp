#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/clock.hpp"

namespace idslb {

// RFC 3339 or eve's form of it, where no zone means local time; "now"; or "10m ago", or just "10m".
std::optional<Nanoseconds> parse_time(std::string_view text, Nanoseconds now);
// RFC 3339 in UTC, to the millisecond.
std::string format_time(Nanoseconds time);
// As eve has it: local time, to the microsecond.
std::string format_eve_time(Nanoseconds time);

}  // namespace idslb
