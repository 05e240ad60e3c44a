#pragma once

#include <memory>
#include <set>
#include <vector>

#include "config/settings.hpp"
#include "dpdk/port.hpp"
#include "dpdk/runtime_folder.hpp"

namespace idslb {

// For EAL, with the ids of VMBus devices among them. Refuses a device that DPDK could not use.
std::vector<std::string> pci_devices_of(const Settings& settings);
std::set<int> nodes_of_ports(const Settings& settings);

// Throws what a start would, of all that shows without EAL and without root's claim on the name.
void check_devices(const Settings& settings);

// Finds every port and checks each pair, without changing any.
std::vector<std::unique_ptr<Port>> open_ports(const Settings& settings, const RuntimeFolder& folder);

// Why inline ports lose traffic or let it by, after a change to their interfaces. Empty if they do not.
std::string fault_of_inline_ports(const Settings& settings, const std::vector<Port*>& ports);

// Where hairpin queues keep a port from starting, and are not required, it starts without them.
void start_ports(const std::vector<std::unique_ptr<Port>>& ports, std::vector<PortSetup> setups,
                 bool needs_hairpin);

// Notes which devices this process uses, and finds a running process that uses one.
void claim_devices(const Settings& settings, const RuntimeFolder& folder);
// Throws if another appliance is inline on this kernel interface.
void claim_inline_interface(const PortSettings& port, const RuntimeFolder& folder);
std::optional<std::string> user_of_device(const PortSettings& port);

// For after a crash: a NIC that keeps its kernel driver also keeps its link up.
void lower_inline_links(const Settings& settings);

}  // namespace idslb
