#pragma once

#include <string>

#include "config/settings.hpp"

namespace idslb {

// Throws an InputError that names the port and its line in the config.
[[noreturn]] void refuse_port(const PortSettings& port, const std::string& problem);

// Refuses a PCI address that is absent, no network device, or bound to a driver that DPDK cannot use.
void check_pci_device(const PortSettings& port);

// The NUMA node of a PCI device or kernel interface; 0 if it has none.
int node_of_device(const PortSettings& port);

}  // namespace idslb
