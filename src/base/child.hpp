#pragma once

#include <optional>
#include <string>
#include <vector>

namespace idslb {

// Runs a program, with no shell, and returns its standard output. Nothing if it cannot start or fails.
std::optional<std::string> output_of(std::vector<std::string> words);

}  // namespace idslb
