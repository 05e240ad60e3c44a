#pragma once

#include <span>

#include "base/json_fwd.hpp"
#include "idslb/abi.h"

namespace idslb {

idslb_reading_counters sum_of_readings(std::span<const idslb_reading_counters> slots);

// The status document's "unread" and "memcap_drops".
void add_readings(Json& status, const idslb_reading_counters& total);

}  // namespace idslb
