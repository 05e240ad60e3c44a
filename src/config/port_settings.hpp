#pragma once

#include "config/section.hpp"
#include "config/settings.hpp"

namespace idslb {

// Fills in `ports` and `links`. Needs `name` and `mode`.
void read_ports(const Section& root, Settings& settings);

// A required or optional name, checked with is_plain_name().
std::optional<std::string> read_name(const Section& section, const std::string& key);

}  // namespace idslb
