#pragma once

#include "base/json_fwd.hpp"
#include "daemon/appliance.hpp"

namespace idslb {

// The drops that match and are no older than `since` (wall time), the latest first.
void list_drops(Appliance& appliance, const std::optional<Filter>& filter, Nanoseconds since, size_t limit,
                const ControlServer::Reply& reply);

}  // namespace idslb
