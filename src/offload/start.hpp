#pragma once

#include "config/settings.hpp"
#include "dpdk/port.hpp"
#include "offload/offloader.hpp"

namespace idslb {

// Learns what each running port accepts, and logs it. Throws InputError if offload is required
// and a port has none to give.
std::unique_ptr<Offloader> start_offloader(const Settings& settings,
                                           const std::vector<std::unique_ptr<Port>>& ports,
                                           std::deque<OffloadRings>& all_rings);

}  // namespace idslb
