// The doctor's checks of devices and their memory.

#include <fmt/core.h>
#include <net/if.h>
#include <net/if_arp.h>

#include <algorithm>

#include "api/protocol.hpp"
#include "balance/memory_plan.hpp"
#include "base/child.hpp"
#include "base/json.hpp"
#include "base/mounts.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/doctor/doctor.hpp"
#include "flow/flow_table.hpp"

namespace idslb {

void Doctor::check_port(const PortSettings& port) {
    if (port.kind == DeviceKind::vdev) return check_vdev(port);
    if (port.kind == DeviceKind::vmbus) return check_vmbus_device(port);
    const auto nic = host_.nic_of(port);
    if (!nic)
        return fail("device", fmt::format("this host has no network device {}", port.device),
                    "idslbctl init  # lists the ports");
    port_nodes_.insert(nic->node);
    if (!nic->pci.empty()) check_pcie(*nic);
    if (!nic->pci.empty() && !nic->interface.empty()) check_interface(nic->interface);
    if (port.kind == DeviceKind::kernel) return check_kernel_port(port);
    check_card(port, *nic);
    if (host_.facts_of(*nic).kernel_driver.empty() && !nic->driver.starts_with("mlx")) check_binding(*nic);
}

void Doctor::check_binding(const Host::Nic& nic) {
    if (nic.driver.find("uio") != std::string::npos) return;
    if (nic.driver != "vfio-pci") {
        fail("driver",
             fmt::format("{} is bound to {}, which DPDK cannot use", nic.pci,
                         nic.driver.empty() ? "no driver" : nic.driver),
             "modprobe vfio-pci && dpdk-devbind.py --bind vfio-pci " + nic.pci);
    }
    if (host_.has("/sys/bus/pci/devices/" + nic.pci + "/iommu_group")) return;
    // Most virtual machines have no IOMMU that could be turned on.
    fail(
        "iommu", fmt::format("{} is behind no IOMMU, which vfio-pci needs", nic.pci),
        host_.is_virtual()
            ? fmt::format("modprobe vfio-pci && dpdk-devbind.py --noiommu-mode --bind vfio-pci {}  # the "
                          "device can then write to all memory",
                          nic.pci)
            : R"(echo 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX intel_iommu=on iommu=pt"' >/etc/default/grub.d/iommu.cfg && update-grub  # then reboot)");
}

void Doctor::check_kernel_port(const PortSettings& port) {
    const std::string folder = "/sys/class/net/" + port.device;
    const bool is_up = (std::strtoul(host_.text(folder + "/flags").c_str(), nullptr, 16) & IFF_UP) != 0;
    if (is_up && host_.number(folder + "/type") == ARPHRD_ETHER && !host_.uses_interface(port.device))
        check_ipv6(port.device);
    if (!port.mtu || !host_.is_this_one()) return;
    // Nothing in sysfs has the limits.
    const auto answer = output_of({"ip", "-details", "-json", "link", "show", "dev", port.device});
    const Json links = Json::parse(answer.value_or(""), nullptr, false);
    const unsigned most = links.is_array() && !links.empty() ? links.front().value("max_mtu", 0U) : 0;
    if (most != 0 && *port.mtu > most) {
        fail("mtu",
             fmt::format("the mtu of port \"{}\" is {}, but {} takes up to {}", port.name, *port.mtu,
                         port.device, most),
             edit(settings_.path, "lower mtu"));
    }
}

void Doctor::check_ipv6(const std::string& interface) {
    if (host_.text("/proc/sys/net/ipv6/conf/" + interface + "/disable_ipv6") != "0") return;
    warn("ipv6", fmt::format("the host will send IPv6 autoconfiguration onto the link of {}", interface),
         fmt::format("sysctl {}", quoted("net/ipv6/conf/" + interface + "/disable_ipv6") + "=1"));
}

// A card's ports share its lanes. Once DPDK has a port its rate is hidden, and only a narrowed link shows.
void Doctor::check_pcie(const Host::Nic& nic) {
    const std::string folder = "/sys/bus/pci/devices/" + nic.pci;
    const auto megabits = [&](const std::string& kind) {
        const uint64_t transfers = host_.number(fmt::format("{}/{}_link_speed", folder, kind));
        return host_.number(fmt::format("{}/{}_link_width", folder, kind)) * transfers *
               (transfers < 8 ? 700 : 860);  // less coding and packet overhead
    };
    uint64_t needed = 0;
    for (const PortSettings& port : settings_.ports) {
        const auto other = host_.nic_of(port);
        if (other && other->pci.starts_with(nic.pci.substr(0, nic.pci.find('.')))) needed += other->megabits;
    }
    const uint64_t has = megabits("current");
    if (has == 0 || has >= (needed != 0 ? needed : megabits("max"))) return;
    warn("pcie",
         fmt::format("{} runs at x{}, {}: about {} Gbit/s, where {} {} Gbit/s", nic.pci,
                     host_.text(folder + "/current_link_width"), host_.text(folder + "/current_link_speed"),
                     has / 1000, needed != 0 ? "its card's links carry" : "the card could do",
                     (needed != 0 ? needed : megabits("max")) / 1000),
         fmt::format(
             "lspci -vv -s {} | grep Lnk  # then move it to a faster slot, or use a card for each port",
             nic.pci));
}

void Doctor::check_interface(const std::string& name) {
    const std::string features = output_of({"ethtool", "-k", name}).value_or("");
    if (features.find("generic-receive-offload: on") != std::string::npos ||
        features.find("large-receive-offload: on") != std::string::npos) {
        warn("offloads", name + " merges frames. The appliance turns that off only while it runs",
             fmt::format("ethtool -K {} gro off lro off", quoted(name)));
    }
    std::string pause = output_of({"ethtool", "-a", name}).value_or("");
    std::erase_if(pause, ::isblank);
    if (pause.find("\nRX:on") != std::string::npos || pause.find("\nTX:on") != std::string::npos) {
        warn("pause", name + " uses pause frames, so a busy sensor would slow the link",
             fmt::format("ethtool -A {} autoneg off rx off tx off", quoted(name)));
    }
}

// Only a running appliance can ask a driver, so this assumes a NIC that takes the usual settings.
PortTraits Doctor::likely_traits(const PortSettings& port) const {
    PortTraits traits;
    const Host::Nic nic = host_.nic_of(port).value_or(Host::Nic());
    traits.node = nic.node;
    traits.max_tx_queues = max_core_threads;
    if (port.kind == DeviceKind::kernel) {
        const auto own = static_cast<uint32_t>(host_.number("/sys/class/net/" + port.device + "/mtu"));
        traits.set_interface_mtu(port.mtu ? *port.mtu : own);
        return traits;
    }
    const DriverFacts& facts = host_.facts_of(nic);
    if (facts.is_known()) traits.driver = facts.names.front();
    traits.mtu = port.mtu.value_or(PortTraits::jumbo_mtu);
    traits.max_rx_queues = max_core_threads;
    traits.rx_descriptors = port.rx_descriptors.value_or(PortTraits::usual_rx_descriptors);
    traits.rx_descriptors *= facts.rings_of_rx_queue;
    traits.tx_descriptors = port.tx_descriptors.value_or(PortTraits::usual_tx_descriptors);
    return traits;
}

void Doctor::check_hugepages() {
    std::set<uint64_t> mounted;  // page sizes; DPDK skips the others
    for (const auto& [path, size] : hugetlbfs_mounts(host_.lines("/proc/mounts"))) {
        mounted.insert(size);
        if (path.starts_with("/dev/hugepages") || path == "/mnt/huge" || path == "/mnt/huge_1GB") continue;
        warn("hugepages",
             fmt::format("the service cannot write to {}, unless its unit has been told to", path),
             "systemctl edit dpdk-ids-lb  # add it to ReadWritePaths");
    }
    if (mounted.empty()) {
        return fail("hugepages", "no hugetlbfs is mounted",
                    "mkdir -p /dev/hugepages && mount -t hugetlbfs hugetlbfs /dev/hugepages");
    }
    if (has_failed("device")) return;  // its needs are unknown
    constexpr uint64_t for_eal = 32 << 20;
    std::vector<PortTraits> traits(settings_.ports.size());
    std::ranges::transform(settings_.ports, traits.begin(),
                           [this](const PortSettings& port) { return likely_traits(port); });
    const MemoryPlan memory(settings_, plan_, QueuePlan(settings_, plan_, traits), FlowTable::bytes_for);
    // Pages that other programs hold are of no use, but those of this appliance come free when it stops.
    const bool holds_pages = host_.has(control_socket_path(settings_.name));
    for (const auto& [node, planned] : memory.bytes_by_node) {
        const uint64_t needed = planned + for_eal;
        const std::string folder = host_.has("/sys/devices/system/node")
                                       ? fmt::format("/sys/devices/system/node/node{}/hugepages", node)
                                       : "/sys/kernel/mm/hugepages";
        const auto counter = [&folder](uint64_t size) {
            return fmt::format("{}/hugepages-{}kB/nr_hugepages", folder, size >> 10);
        };
        uint64_t reserved = 0;
        for (const uint64_t size : mounted) {
            const std::string free = fmt::format("{}/hugepages-{}kB/free_hugepages", folder, size >> 10);
            reserved += host_.number(holds_pages || !host_.has(free) ? counter(size) : free) * size;
        }
        if (reserved >= needed) continue;
        const std::string problem =
            fmt::format("node {} has {} of mounted hugepages to use, and needs about {}", node,
                        format_size(reserved), format_size(needed));
        constexpr uint64_t large = 1 << 30;
        if (!mounted.contains(large) && reserved + host_.number(counter(large)) * large >= needed) {
            fail("hugepages", problem,
                 "mkdir -p /mnt/huge && mount -t hugetlbfs -o pagesize=1G hugetlbfs /mnt/huge");
            continue;
        }
        const uint64_t size = *mounted.begin();
        const uint64_t more = MemoryPlan::pages_to_add(needed - reserved, size);
        fail("hugepages", problem,
             fmt::format("echo {} >{}", host_.number(counter(size)) + more, counter(size)));
    }
}

// A NIC writes into the L3 cache, and goes round all of a ring's buffers before it uses one again.
void Doctor::check_rings() {
    constexpr uint64_t bytes_a_descriptor = 1024;
    const uint64_t cache =
        parse_size(host_.text(fmt::format("/sys/devices/system/cpu/cpu{}/cache/index3/size",
                                          plan_.threads.front().cpu)))
            .value_or(UINT64_MAX) /
        2;
    uint64_t descriptors = 0;
    uint64_t queues = 0;
    for (const PortSettings& port : settings_.ports) {
        if (port.kind != DeviceKind::pci) continue;
        queues += plan_.rx_count() / port_nodes_.size();
        descriptors += plan_.rx_count() / port_nodes_.size() *
                       port.rx_descriptors.value_or(PortTraits::usual_rx_descriptors);
    }
    if (descriptors * bytes_a_descriptor / port_nodes_.size() <= cache) return;
    warn("rings",
         fmt::format("the RX rings cycle through about {}, which is more than half the L3 cache",
                     format_size(descriptors * bytes_a_descriptor / port_nodes_.size())),
         edit(settings_.path,
              fmt::format("set rx_descriptors = {} on each port",
                          std::max<uint64_t>(256, std::bit_floor(cache * port_nodes_.size() /
                                                                 bytes_a_descriptor / queues)))));
}

}  // namespace idslb
