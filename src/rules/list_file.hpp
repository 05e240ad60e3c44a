#pragma once

#include <vector>

#include "config/bypass_settings.hpp"

namespace idslb {

inline constexpr size_t max_list_bytes = size_t{256} << 20;
inline constexpr size_t max_prefixes = 4'000'000;  // in one file
inline constexpr size_t max_names = 1'000'000;     // in all rules together

// Lists have an entry a line, with comments from # or ; on. Each throws InputError with the line.
std::vector<Prefix> parse_address_list(std::string_view text, const std::string& path);
std::vector<std::string> parse_name_list(std::string_view text, const std::string& path);

// "example.com" or "*.example.com", in lower case and with no trailing dot.
std::string parse_name_pattern(const ConfigString& pattern);

}  // namespace idslb
