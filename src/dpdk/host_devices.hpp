#pragma once

#include <string>
#include <vector>

#include "config/settings.hpp"

namespace idslb {

// Both name the port and its line in the config. The first throws InputError, for a fault in the settings.
// The second is for a fault of the device, which may be gone at the next try.
[[noreturn]] void refuse_port(const PortSettings& port, const std::string& problem);
[[noreturn]] void fail_port(const PortSettings& port, const std::string& problem);

std::string pci_folder(const PortSettings& port);

// Throws if a PCI address is absent, no network device, or bound to a driver that DPDK cannot use.
void check_pci_device(const PortSettings& port);
// The same, for the id of a Hyper-V device.
void check_vmbus_device(const PortSettings& port);

// The NUMA node of a PCI device or kernel interface; 0 if it has none.
int node_of_device(const PortSettings& port);

// The kernel's interfaces on this port. A PCI device has one if its kernel driver stays, as mlx5's does.
std::vector<std::string> interfaces_of(const PortSettings& port);

// Whether it has an address that is not link-local, or lies under a bond, a bridge or a VLAN.
bool host_uses_interface(const std::string& name);
// Names two of these ports that a Linux bridge joins, with the remedy. Empty if there are none.
std::string shared_bridge_of(const std::vector<PortSettings>& ports);

// Refuses a port that the host uses itself. Link-local addresses do not count.
void refuse_routable_address(const PortSettings& port);
// The same, and also one that lies under a bond, a bridge or a VLAN.
void refuse_port_of_the_host(const PortSettings& port);

}  // namespace idslb
