#pragma once

#include <vector>

#include "packet/flow_pattern.hpp"

namespace idslb {

// A filter of hosts, networks, ports and protocols, joined by "and" and "or", as patterns for both
// directions. Nothing if it has any other part, or needs too many. An empty text matches all.
std::optional<std::vector<FlowPattern>> patterns_of_filter(std::string_view text);

}  // namespace idslb
