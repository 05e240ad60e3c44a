#pragma once

#include <memory>
#include <set>
#include <vector>

#include "config/settings.hpp"
#include "dpdk/port.hpp"
#include "dpdk/runtime_folder.hpp"

namespace idslb {

// For EAL. Refuses a device that DPDK could not use.
std::vector<std::string> pci_devices_of(const Settings& settings);
std::set<int> nodes_of_ports(const Settings& settings);

// Finds every port and checks each pair, without changing any.
std::vector<std::unique_ptr<Port>> open_ports(const Settings& settings, const RuntimeFolder& folder);

}  // namespace idslb
