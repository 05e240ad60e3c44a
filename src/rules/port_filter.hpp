#pragma once

#include <linux/filter.h>

#include <vector>

#include "config/device.hpp"

namespace idslb {

// The port's `filter` as a socket filter. Empty if it has none. Throws InputError.
std::vector<sock_filter> filter_of_port(const PortSettings& port, bool is_raw_ip = false);

// A socket filter that takes what both take. An empty one takes everything.
std::vector<sock_filter> both_filters(std::vector<sock_filter> first, const std::vector<sock_filter>& next);

}  // namespace idslb
