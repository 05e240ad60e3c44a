#pragma once

#include <string>

#include "base/arguments.hpp"
#include "base/json_fwd.hpp"

namespace idslb {

// Takes the terminal over until q is pressed. Returns the exit status.
int show_top(const std::string& appliance);

// Without a terminal there is one sample, which takes a second: {"status": ..., "flows": [...]}.
Json sample_for_top(const Arguments& arguments);
void print_top(const Json& sample);

// top_view.cpp. No line is longer than `width`.
std::vector<std::string> lines_of_top(const Json& sample, size_t width, size_t height);

}  // namespace idslb
