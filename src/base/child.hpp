#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.hpp"

namespace idslb {

// Runs a program, with no shell, and returns its standard output. Nothing if it cannot start,
// fails, or outlasts our patience.
std::optional<std::string> output_of(std::vector<std::string> words, Nanoseconds patience = 900 * second);

}  // namespace idslb
