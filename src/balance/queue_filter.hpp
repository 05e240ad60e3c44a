#pragma once

#include <linux/filter.h>

#include "balance/ownership.hpp"

namespace idslb {

// RSS for a kernel interface: a socket filter that takes the frames which a NIC would give to `queue`. Each
// frame passes the filter of exactly one queue. PACKET_FANOUT would be cheaper, but its sockets cannot be
// bound again when their interface is replaced.
std::vector<sock_filter> queue_filter(const Ownership& ownership, uint16_t queue, uint16_t queues);

}  // namespace idslb
