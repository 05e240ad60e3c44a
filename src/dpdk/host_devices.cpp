#include "dpdk/host_devices.hpp"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <netdb.h>

#include <filesystem>
#include <memory>

#include "base/error.hpp"
#include "base/text.hpp"

namespace idslb {

void refuse_port(const PortSettings& port, const std::string& problem) {
    throw InputError(fmt::format("{}: port \"{}\": {}", port.origin, port.name, problem));
}

void fail_port(const PortSettings& port, const std::string& problem) {
    throw std::runtime_error(fmt::format("{}: port \"{}\": {}", port.origin, port.name, problem));
}

std::string pci_folder(const PortSettings& port) {
    return "/sys/bus/pci/devices/" + port.device;
}

void check_pci_device(const PortSettings& port) {
    const std::string folder = pci_folder(port);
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
    fail_port(port,
              fmt::format("{} is bound to {}. Give its kernel interface's name as the device, or hand it to "
                          "DPDK with: dpdk-devbind.py --bind vfio-pci {}",
                          port.device, unbound ? "no driver" : "the kernel's " + driver, port.device));
}

int node_of_device(const PortSettings& port) {
    const std::string folder =
        port.kind == DeviceKind::pci ? pci_folder(port) : "/sys/class/net/" + port.device + "/device";
    return std::max(0, parse_number<int>(read_line(folder + "/numa_node")).value_or(0));
}

std::vector<std::string> interfaces_of(const PortSettings& port) {
    if (port.kind == DeviceKind::kernel) return {port.device};
    std::vector<std::string> names;
    std::error_code none;
    for (const auto& entry : std::filesystem::directory_iterator(pci_folder(port) + "/net", none))
        names.push_back(entry.path().filename());
    return names;
}

void refuse_routable_address(const PortSettings& port) {
    const std::vector<std::string> interfaces = interfaces_of(port);
    ifaddrs* list = nullptr;
    if (getifaddrs(&list) != 0) throw_errno("cannot list the host's addresses");
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
    for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
        const std::string_view name = split(entry->ifa_name, ':').front();  // an alias is "eth0:1"
        if (entry->ifa_addr == nullptr || std::ranges::count(interfaces, name) == 0) continue;
        const int family = entry->ifa_addr->sa_family;
        if (family != AF_INET && family != AF_INET6) continue;
        std::array<char, NI_MAXHOST> text{};
        getnameinfo(entry->ifa_addr, family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
                    text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
        const std::string address = text.data();
        if (address.starts_with("169.254.") || address.starts_with("fe80:")) continue;
        refuse_port(
            port,
            fmt::format("{0} has the address {1}, so the host uses it, and frames would be sent into "
                        "the host's own network. Choose another interface, or run: ip address flush dev {0}",
                        name, address));
    }
}

void refuse_port_of_the_host(const PortSettings& port) {
    refuse_routable_address(port);
    for (const std::string& name : interfaces_of(port)) {
        std::error_code absent;
        for (const auto& entry : std::filesystem::directory_iterator("/sys/class/net/" + name, absent)) {
            const std::string link = entry.path().filename();
            if (link.starts_with("upper_"))
                refuse_port(port, fmt::format("the host uses {}, as a part of {}", name, link.substr(6)));
        }
    }
}

}  // namespace idslb
