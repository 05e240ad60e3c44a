#include "dpdk/host_devices.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/text.hpp"

namespace idslb {

void refuse_port(const PortSettings& port, const std::string& problem) {
    throw InputError(fmt::format("{}: port \"{}\": {}", port.origin, port.name, problem));
}

void check_pci_device(const PortSettings& port) {
    const std::string folder = "/sys/bus/pci/devices/" + port.device;
    if (!read_line(folder + "/class").starts_with("0x02")) {
        refuse_port(
            port,
            fmt::format("this host has no network device at {}. List them with: dpdk-devbind.py --status",
                        port.device));
    }
    std::error_code unbound;
    const std::string driver = std::filesystem::read_symlink(folder + "/driver", unbound).filename();
    for (const char* usable : {"vfio-pci", "uio_pci_generic", "igb_uio", "mlx5_core", "mlx4_core", "mana"}) {
        if (driver == usable) return;
    }
    refuse_port(
        port, fmt::format("{} is bound to {}. Give its kernel interface's name as the device, or hand it to "
                          "DPDK with: dpdk-devbind.py --bind vfio-pci {}",
                          port.device, unbound ? "no driver" : "the kernel's " + driver, port.device));
}

int node_of_device(const PortSettings& port) {
    const std::string folder = port.kind == DeviceKind::pci ? "/sys/bus/pci/devices/" + port.device
                                                            : "/sys/class/net/" + port.device + "/device";
    return std::max(0, parse_number<int>(read_line(folder + "/numa_node")).value_or(0));
}

}  // namespace idslb
