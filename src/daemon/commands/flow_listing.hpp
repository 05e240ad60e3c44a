#pragma once

#include "base/json_fwd.hpp"
#include "daemon/appliance.hpp"

namespace idslb {

inline constexpr size_t max_listed_flows = 100'000;

enum class FlowWeight : uint8_t { bytes, rate };

// The heaviest tracked flows that match, and how many match.
void list_flows(Appliance& appliance, const std::optional<Filter>& filter, size_t limit, FlowWeight by,
                const ControlServer::Reply& reply);

}  // namespace idslb
