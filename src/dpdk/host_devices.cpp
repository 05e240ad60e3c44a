#include "dpdk/host_devices.hpp"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <netdb.h>

#include <filesystem>
#include <map>
#include <memory>

#include "base/error.hpp"
#include "base/text.hpp"

namespace idslb {
namespace {

std::optional<std::string> routable_address_of(const std::string& interface) {
    ifaddrs* list = nullptr;
    if (getifaddrs(&list) != 0) throw_errno("cannot list the host's addresses");
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
    for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
        const std::string_view name = split(entry->ifa_name, ':').front();  // an alias is "eth0:1"
        if (entry->ifa_addr == nullptr || name != interface) continue;
        const int family = entry->ifa_addr->sa_family;
        if (family != AF_INET && family != AF_INET6) continue;
        std::array<char, NI_MAXHOST> text{};
        getnameinfo(entry->ifa_addr, family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
                    text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
        std::string address = text.data();
        if (!address.starts_with("169.254.") && !address.starts_with("fe80:")) return address;
    }
    return std::nullopt;
}

// An interface can be deleted while its folder is read.
std::vector<std::string> interfaces_above(const std::string& interface) {
    constexpr std::string_view prefix = "upper_";
    std::vector<std::string> names;
    std::error_code gone;
    for (std::filesystem::directory_iterator entry("/sys/class/net/" + interface, gone);
         entry != std::filesystem::directory_iterator(); entry.increment(gone)) {
        const std::string link = entry->path().filename();
        if (link.starts_with(prefix)) names.push_back(link.substr(prefix.size()));
    }
    return names;
}

// Each with its member, which is the interface itself, or a bond or a VLAN on top of it.
std::map<std::string, std::string> bridges_above(const std::string& interface) {
    std::map<std::string, std::string> bridges;
    for (std::vector<std::string> left{interface}; !left.empty();) {
        const std::string lower = std::move(left.back());
        left.pop_back();
        for (const std::string& upper : interfaces_above(lower)) {
            std::error_code gone;
            if (std::filesystem::exists("/sys/class/net/" + upper + "/bridge", gone)) bridges[upper] = lower;
            left.push_back(upper);
        }
    }
    return bridges;
}

}  // namespace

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

void check_vmbus_device(const PortSettings& port) {
    const std::string folder = "/sys/bus/vmbus/devices/" + port.device;
    std::error_code absent;
    if (!std::filesystem::exists(folder, absent)) {
        refuse_port(
            port, fmt::format(
                      "this host has no VMBus device {}. List the ids with: readlink /sys/class/net/*/device",
                      port.device));
    }
    if (std::filesystem::read_symlink(folder + "/driver", absent).filename() == "uio_hv_generic") return;
    fail_port(port, fmt::format("{0} is not bound to uio_hv_generic. Give its kernel interface's name as the "
                                "device, or hand it to "
                                "DPDK with: driverctl -b vmbus set-override {0} uio_hv_generic",
                                port.device));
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

bool host_uses_interface(const std::string& name) {
    return routable_address_of(name) || !interfaces_above(name).empty();
}

std::string shared_bridge_of(const std::vector<PortSettings>& ports) {
    std::map<std::string, std::string> first_port;  // by bridge
    for (const PortSettings& port : ports) {
        if (port.kind != DeviceKind::kernel) continue;
        for (const auto& [bridge, member] : bridges_above(port.device)) {
            const auto [first, is_new] = first_port.emplace(bridge, port.device);
            if (is_new) continue;
            return fmt::format(
                "{} and {} are both in the bridge {}, which forwards between them with no inspection. "
                "The appliance takes the bridge's place, so run: ip link set {} nomaster",
                first->second, port.device, bridge, member);
        }
    }
    return {};
}

void refuse_routable_address(const PortSettings& port) {
    for (const std::string& name : interfaces_of(port)) {
        const auto address = routable_address_of(name);
        if (!address) continue;
        refuse_port(
            port,
            fmt::format("{0} has the address {1}, so the host uses it, and frames would be sent into "
                        "the host's own network. Choose another interface, or run: ip address flush dev {0}",
                        name, *address));
    }
}

void refuse_port_of_the_host(const PortSettings& port) {
    refuse_routable_address(port);
    for (const std::string& name : interfaces_of(port)) {
        for (const std::string& upper : interfaces_above(name))
            refuse_port(port, fmt::format("the host uses {}, as a part of {}", name, upper));
    }
}

}  // namespace idslb
