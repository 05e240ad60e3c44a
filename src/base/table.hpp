#pragma once

#include <string>
#include <vector>

#include "base/json_fwd.hpp"

namespace idslb {

// A value as text that is safe on a terminal.
std::string show(const Json& value);

// A list of objects under a heading, with a column for each of `keys` that fits in `room` characters.
// Numbers align to the right.
std::vector<std::string> format_table(const Json& rows, const std::vector<std::string>& keys, size_t room);
void print_table(const Json& rows, const std::vector<std::string>& keys);
// The same under a title; nothing if there are no rows.
void print_section(const std::string& title, const Json& rows, const std::vector<std::string>& keys);

// "a 1, b 2", leaving out zeros.
std::string list_counts(const Json& counts);

}  // namespace idslb
