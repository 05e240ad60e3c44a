#include "dpdk/port_factory.hpp"

#include <fmt/core.h>
#include <net/if.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/log.hpp"
#include "dpdk/ethdev_port.hpp"
#include "dpdk/host_devices.hpp"
#include "dpdk/kernel_port.hpp"
#include "dpdk/tap_device.hpp"
#include "dpdk/xdp_port.hpp"
#include "wire/wire_notes.hpp"

namespace idslb {

namespace {

constexpr uint16_t hairpin_queues = 4;  // one may not carry 100G

std::string identity_of(const PortSettings& port) {
    if (port.kind != DeviceKind::kernel)
        return port.device + (port.kind == DeviceKind::vdev ? "," + port.device_args : "");
    return fmt::format("interface {} in {}", if_nametoindex(port.device.c_str()),
                       std::filesystem::read_symlink("/proc/self/ns/net").string());
}

// An mlx5 port can be named by its PCI address or by its interface.
std::vector<std::string> claims_on(const PortSettings& port) {
    std::vector<std::string> claims{"uses " + identity_of(port)};
    for (const std::string& name :
         port.kind == DeviceKind::pci ? interfaces_of(port) : std::vector<std::string>())
        claims.push_back("uses " + identity_of(port_of_device(name, port.origin)));
    return claims;
}

std::vector<PortSettings> devices_of(const Settings& settings) {
    std::vector<PortSettings> ports = settings.ports;
    for (const MirrorSettings& mirror : settings.mirrors)
        ports.insert(ports.end(), mirror.devices.begin(), mirror.devices.end());
    return ports;
}

// Every packet socket gets its own copy, so one appliance would forward what the other drops.
void refuse_second_appliance(const PortSettings& port, const std::string& other) {
    refuse_port(
        port,
        fmt::format("the appliance \"{}\" is inline on {} already. Stop it, or choose another interface",
                    other, port.device));
}

PortSettings interface_under_xdp(const PortSettings& port, const std::string& name) {
    PortSettings interface = port_of_device(name, port.origin);
    interface.name = port.name;
    interface.mtu = port.mtu;
    return interface;
}

std::string unlike_mtus(const Settings& settings, const PortSettings& port, uint32_t mtu, uint32_t peer_mtu) {
    if (mtus_match(mtu, peer_mtu)) return {};
    return fmt::format("its MTU is {} and that of its peer \"{}\" is {}, so long frames cross only one way",
                       mtu, settings.ports.at(port.peer.value_or(0)).name, peer_mtu);
}

void refuse_unlike_mtus(const Settings& settings, const PortSettings& port, uint32_t mtu, uint32_t peer_mtu) {
    const std::string problem = unlike_mtus(settings, port, mtu, peer_mtu);
    if (!problem.empty())
        refuse_port(port, fmt::format("{}. Set mtu = {} on both", problem,
                                      std::min({mtu, peer_mtu, longest_usual_mtu})));
}

void refuse_shared_bridge(const Settings& settings) {
    const std::string problem = settings.is_inline() ? shared_bridge_of(settings.ports) : "";
    if (!problem.empty()) throw InputError(settings.path + ": " + problem);
}

}  // namespace

void claim_inline_interface(const PortSettings& port, const RuntimeFolder& folder) {
    if (if_nametoindex(port.device.c_str()) == 0) return;
    if (const auto other = folder.claim(identity_of(port))) refuse_second_appliance(port, *other);
}

std::vector<std::string> pci_devices_of(const Settings& settings) {
    std::vector<std::string> devices;
    for (const PortSettings& port : devices_of(settings)) {
        if (port.kind == DeviceKind::vmbus) {
            check_vmbus_device(port);
            devices.push_back("vmbus:" + port.device +
                              (port.device_args.empty() ? "" : "," + port.device_args));
        }
        if (port.kind != DeviceKind::pci) continue;
        check_pci_device(port);
        const std::string arguments =
            settings.bypass.hardware == Hardware::off
                ? port.device_args
                : facts_of_pci_device(pci_folder(port)).with_offload_arguments(port.device_args);
        devices.push_back(arguments.empty() ? port.device : port.device + "," + arguments);
    }
    return devices;
}

std::set<int> nodes_of_ports(const Settings& settings) {
    std::set<int> nodes;
    for (const PortSettings& port : settings.ports) nodes.insert(node_of_device(port));
    return nodes;
}

void check_devices(const Settings& settings) {
    const std::string no_notes = "/nonexistent";
    pci_devices_of(settings);
    refuse_shared_bridge(settings);
    std::map<size_t, uint32_t> mtus;  // of the ports that are kernel interfaces
    for (size_t index = 0; index < settings.ports.size(); ++index) {
        const PortSettings& port = settings.ports[index];
        if (const auto name = xdp_interface_of(port))
            mtus[index] = look_at_xdp_interface(interface_under_xdp(port, *name), no_notes)->mtu();
        if (port.kind == DeviceKind::kernel)
            mtus[index] = KernelInterface(port, settings.is_inline(), no_notes).mtu();
        if (!settings.is_inline() || !mtus.contains(index)) continue;
        if (port.peer && mtus.contains(*port.peer))
            refuse_unlike_mtus(settings, port, mtus[index], mtus[*port.peer]);
        // Only root can tell whether a claim is still held.
        const auto other = geteuid() == 0 ? RuntimeFolder::claimant_of(identity_of(port)) : std::nullopt;
        if (other && other != settings.name) refuse_second_appliance(port, *other);
    }
    for (const MirrorSettings& mirror : settings.mirrors) {
        for (const PortSettings& device : mirror.devices) {
            if (device.kind == DeviceKind::kernel && !TapDevice::is_absent_or_tap(device.device))
                const KernelInterface fit(device, true, no_notes);
        }
    }
}

std::vector<std::unique_ptr<Port>> open_ports(const Settings& settings, const RuntimeFolder& folder) {
    refuse_shared_bridge(settings);
    claim_devices(settings, folder);
    std::vector<std::unique_ptr<Port>> ports;
    for (const PortSettings& port : settings.ports) {
        if (port.kind == DeviceKind::kernel) {
            if (settings.is_inline()) claim_inline_interface(port, folder);
            const std::string notes = port.stays_up ? WireNotes(settings.name).path() : folder.path();
            ports.push_back(std::make_unique<KernelPort>(port, settings.is_inline(), notes));
        } else if (const auto name = xdp_interface_of(port)) {
            ports.push_back(open_xdp_port(port, interface_under_xdp(port, *name), folder.path()));
        } else {
            ports.push_back(std::make_unique<EthdevPort>(port));
        }
        const PortTraits& traits = ports.back()->traits();
        if (traits.max_rx_queues == 0 || (settings.is_inline() && traits.max_tx_queues == 0)) {
            refuse_port(port, fmt::format("{} has no {} queue. Check the device's arguments", port.device,
                                          traits.max_rx_queues == 0 ? "RX" : "TX"));
        }
        if (settings.is_inline() && port.peer && *port.peer < ports.size())
            refuse_unlike_mtus(settings, port, ports.back()->mtu(), ports[*port.peer]->mtu());
    }
    return ports;
}

std::string fault_of_inline_ports(const Settings& settings, const std::vector<Port*>& ports) {
    if (!settings.is_inline()) return {};
    if (std::string bridge = shared_bridge_of(settings.ports); !bridge.empty()) return bridge;
    for (size_t index = 0; index < ports.size(); ++index) {
        const PortSettings& port = settings.ports[index];
        const std::string problem =
            unlike_mtus(settings, port, ports[index]->mtu(), ports[port.peer.value_or(index)]->mtu());
        if (!problem.empty()) return fmt::format("port \"{}\": {}. Give both the same", port.name, problem);
    }
    return {};
}

void start_ports(const std::vector<std::unique_ptr<Port>>& ports, std::vector<PortSetup> setups,
                 bool needs_hairpin) {
    bool has_hairpin = false;
    for (size_t index = 0; index < ports.size(); ++index) {
        const std::optional<uint8_t> peer = setups[index].hairpin_to;
        if (!peer) continue;
        const PortTraits& own = ports[index]->traits();
        const PortTraits& other = ports[*peer]->traits();
        const uint16_t count = std::min({hairpin_queues, own.max_hairpin_queues, other.max_hairpin_queues});
        if (count == 0 || own.driver != other.driver ||
            facts_of_driver(own.driver).matching != RuleMatching::masks)
            continue;
        setups[index].hairpin = {other.ethdev_id, {setups[*peer].rx_queues, setups[*peer].tx_queues}, count};
        has_hairpin = true;
    }
    try {
        for (size_t index = 0; index < ports.size(); ++index) ports[index]->start(setups[index]);
    } catch (const std::runtime_error& error) {
        // mlx5 offers hairpin whenever DevX is on, and finds out only as it starts.
        if (!has_hairpin || needs_hairpin) throw;
        log::warning("{}. Trying again without hairpin queues", error.what());
        for (size_t index = 0; index < ports.size(); ++index) {
            setups[index].hairpin.reset();
            ports[index]->start(setups[index]);
        }
    }
}

void claim_devices(const Settings& settings, const RuntimeFolder& folder) {
    for (const PortSettings& port : devices_of(settings)) {
        for (const std::string& claim : claims_on(port)) folder.claim(claim);
    }
}

std::optional<std::string> user_of_device(const PortSettings& port) {
    for (const std::string& claim : claims_on(port)) {
        if (auto user = RuntimeFolder::claimant_of(claim)) return user;
    }
    return std::nullopt;
}

void lower_inline_links(const Settings& settings) {
    // The notes tell what the last run did, and the config may have changed since.
    if (const WireNotes notes(settings.name); notes.exist() && !notes.is_cut()) return;
    for (const PortSettings& port : settings.ports) {
        if (!settings.is_inline() || !facts_of_pci_device(pci_folder(port)).keeps_link_up ||
            !port.propagate_link || user_of_device(port))
            continue;
        refuse_port_of_the_host(port);  // the start may have failed because the config names the wrong port
        for (const std::string& name : interfaces_of(port)) {
            if (!KernelInterface(port_of_device(name, port.origin), false, "/nonexistent").set_up(false))
                fail_port(port, "cannot lower the link of " + name + ": " + error_text());
        }
    }
}

}  // namespace idslb
