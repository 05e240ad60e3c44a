#include "dpdk/port_factory.hpp"

#include <fmt/core.h>
#include <net/if.h>

#include <filesystem>

#include "dpdk/ethdev_port.hpp"
#include "dpdk/host_devices.hpp"
#include "dpdk/kernel_port.hpp"

namespace idslb {

namespace {

// Every packet socket gets its own copy, so one appliance would forward what the other drops.
void claim_inline_interface(const PortSettings& port, const RuntimeFolder& folder) {
    const unsigned index = if_nametoindex(port.device.c_str());
    if (index == 0) return;
    const std::string network = std::filesystem::read_symlink("/proc/self/ns/net");
    if (const auto other = folder.claim(fmt::format("interface {} in {}", index, network))) {
        refuse_port(port, fmt::format("the appliance \"{}\" is inline on {} already. Stop it, or choose "
                                      "another interface",
                                      *other, port.device));
    }
}

}  // namespace

std::vector<std::string> pci_devices_of(const Settings& settings) {
    std::vector<PortSettings> ports = settings.ports;
    for (const MirrorSettings& mirror : settings.mirrors)
        ports.insert(ports.end(), mirror.devices.begin(), mirror.devices.end());
    std::vector<std::string> devices;
    for (const PortSettings& port : ports) {
        if (port.kind != DeviceKind::pci) continue;
        check_pci_device(port);
        devices.push_back(port.device_args.empty() ? port.device : port.device + "," + port.device_args);
    }
    return devices;
}

std::set<int> nodes_of_ports(const Settings& settings) {
    std::set<int> nodes;
    for (const PortSettings& port : settings.ports) nodes.insert(node_of_device(port));
    return nodes;
}

std::vector<std::unique_ptr<Port>> open_ports(const Settings& settings, const RuntimeFolder& folder) {
    std::vector<std::unique_ptr<Port>> ports;
    for (const PortSettings& port : settings.ports) {
        if (port.kind == DeviceKind::kernel) {
            if (settings.is_inline()) claim_inline_interface(port, folder);
            ports.push_back(std::make_unique<KernelPort>(port, settings.is_inline(), folder.path()));
        } else {
            ports.push_back(std::make_unique<EthdevPort>(port));
        }
        const PortTraits& traits = ports.back()->traits();
        if (traits.max_rx_queues == 0 || (settings.is_inline() && traits.max_tx_queues == 0)) {
            refuse_port(port, fmt::format("{} has no {} queue. Check the device's arguments", port.device,
                                          traits.max_rx_queues == 0 ? "RX" : "TX"));
        }
        if (!settings.is_inline() || !port.peer || *port.peer >= ports.size()) continue;
        const uint16_t peer_mtu = ports[*port.peer]->traits().mtu;
        if (traits.mtu != peer_mtu) {
            refuse_port(
                port,
                fmt::format("its MTU is {} and that of its peer \"{}\" is {}, so long frames would be lost "
                            "one way. Set mtu = {} on both",
                            traits.mtu, settings.ports[*port.peer].name, peer_mtu,
                            std::min(traits.mtu, peer_mtu)));
        }
    }
    return ports;
}

}  // namespace idslb
