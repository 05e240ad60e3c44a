#include "dpdk/wire_ports.hpp"

#include <fmt/core.h>
#include <net/if.h>

#include <filesystem>

#include "balance/drivers.hpp"
#include "balance/port_traits.hpp"
#include "dpdk/host_devices.hpp"

namespace idslb {

void refuse_ports_without_kernel(const Settings& settings) {
    for (const PortSettings& port : settings.ports) {
        if (port.kind != DeviceKind::pci) continue;
        std::error_code unbound;
        const std::string driver =
            std::filesystem::read_symlink(pci_folder(port) + "/driver", unbound).filename();
        if (unbound || driver == facts_of_pci_device(pci_folder(port)).kernel_driver) continue;
        refuse_port(port,
                    fmt::format(R"(appliance_down = "pass" needs a card that keeps its kernel interface )"
                                "under DPDK, and {} is bound to {}. Name a kernel interface, or remove the "
                                "setting and use a bypass_switch",
                                port.device, driver));
    }
}

std::vector<PortSettings> kernel_sides_of(const Settings& settings) {
    const bool needs_all = settings.failure.kernel_forwards;
    if (needs_all) refuse_ports_without_kernel(settings);
    std::vector<PortSettings> sides;
    for (PortSettings port : settings.ports) {
        const std::vector<std::string> names = interfaces_of(port);
        if (names.size() != 1 && needs_all) {
            refuse_port(port,
                        fmt::format(R"({} has {} kernel interfaces, and appliance_down = "pass" needs one)",
                                    port.device, names.size()));
        }
        if (names.size() != 1) continue;
        if (needs_all && !nftables_can_name(names.front()))
            refuse_port(port, fmt::format("nftables cannot name the interface {}. Rename it", names.front()));
        // DPDK gives a card this MTU, and the kernel must carry the same frames.
        if (port.kind == DeviceKind::pci) port.mtu = port.mtu.value_or(PortTraits::jumbo_mtu);
        port.kind = DeviceKind::kernel;
        port.device = names.front();
        sides.push_back(std::move(port));
    }
    return sides;
}

std::vector<WirePort> wire_ports_of(const std::vector<PortSettings>& kernel_sides) {
    std::vector<WirePort> ports;
    ports.reserve(kernel_sides.size());
    for (const PortSettings& side : kernel_sides)
        ports.push_back({side.device, side.peer.value_or(0), side.link, if_nametoindex(side.device.c_str())});
    return ports;
}

}  // namespace idslb
