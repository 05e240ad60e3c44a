// The kernel interfaces behind a config's ports.
#pragma once

#include "wire/nft_text.hpp"

namespace idslb {

// Throws InputError for a card that this host has bound to DPDK alone. It needs no root.
void refuse_ports_without_kernel(const Settings& settings);

// Each port that has a kernel interface, as a port on that. With appliance_down = "pass", it throws unless
// all have one.
std::vector<PortSettings> kernel_sides_of(const Settings& settings);

std::vector<WirePort> wire_ports_of(const std::vector<PortSettings>& kernel_sides);

}  // namespace idslb
