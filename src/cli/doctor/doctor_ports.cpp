// The doctor's checks of devices and their memory.

#include <fmt/core.h>

#include <algorithm>

#include "balance/shedding.hpp"
#include "base/child.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/doctor/doctor.hpp"
#include "flow/flow_table.hpp"

namespace idslb {

void Doctor::check_port(const PortSettings& port) {
    if (port.kind == DeviceKind::vdev) return;
    const auto nic = host_.nic_of(port);
    if (!nic)
        return fail("device", fmt::format("this host has no network device {}", port.device),
                    "idslbctl init  # lists the ports");
    port_nodes_.insert(nic->node);
    if (!nic->pci.empty()) check_pcie(*nic);
    if (!nic->interface.empty()) check_interface(nic->interface);
    if (port.kind != DeviceKind::pci || nic->driver.starts_with("mlx") || nic->driver == "mana") return;

    if (nic->driver != "vfio-pci" && nic->driver.find("uio") == std::string::npos) {
        fail("driver",
             fmt::format("{} is bound to {}, which DPDK cannot use", nic->pci,
                         nic->driver.empty() ? "no driver" : nic->driver),
             "modprobe vfio-pci && dpdk-devbind.py --bind vfio-pci " + nic->pci);
    }
    if (!host_.has("/sys/bus/pci/devices/" + nic->pci + "/iommu_group") &&
        nic->driver.find("uio") == std::string::npos) {
        fail(
            "iommu", fmt::format("{} is behind no IOMMU, which vfio-pci needs", nic->pci),
            R"(echo 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX intel_iommu=on iommu=pt"' >/etc/default/grub.d/iommu.cfg && update-grub  # then reboot)");
    }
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

// An estimate. The appliance logs the exact sum when it starts.
void Doctor::check_hugepages() {
    if (std::ranges::none_of(host_.lines("/proc/mounts"), [](const std::string& line) {
            return line.find(" hugetlbfs ") != std::string::npos;
        })) {
        fail("hugepages", "no hugetlbfs is mounted",
             "mkdir -p /dev/hugepages && mount -t hugetlbfs hugetlbfs /dev/hugepages");
    }
    const uint64_t cores = plan_.rx_count();
    std::map<int, uint64_t> needs;
    for (size_t core = 0; core < cores; ++core)
        needs[plan_.threads[core].node] +=
            FlowTable::bytes_for(static_cast<uint32_t>(settings_.flows.capacity / cores));
    const uint64_t in_flight =
        cores * Shedding::quota_of_core(settings_.dpdk.ring_size, static_cast<uint32_t>(cores));
    for (const int node : port_nodes_) {
        uint64_t mbufs = 2 * in_flight * settings_.suricata.workers() + cores * 12000 +
                         (settings_.mirrors.size() + (settings_.record ? 1 : 0)) * 8704;
        uint64_t frame = 0;
        for (const PortSettings& port : settings_.ports) {
            const bool kernel = port.kind == DeviceKind::kernel;
            if (host_.nic_of(port).value_or(Host::Nic()).node != node) continue;
            mbufs += kernel
                         ? 0
                         : cores * (port.rx_descriptors.value_or(4096) + port.tx_descriptors.value_or(2048));
            frame = std::max<uint64_t>(
                frame,
                port.mtu.value_or(kernel ? host_.number("/sys/class/net/" + port.device + "/mtu") : 9216));
        }
        needs[node] +=
            settings_.dpdk.mempool_size.value_or(mbufs) * ((frame + 1049) / 1024 * 1024 + 320) + (32 << 20);
    }
    for (const auto& [node, needed] : needs) {
        const std::string folder = host_.has("/sys/devices/system/node")
                                       ? fmt::format("/sys/devices/system/node/node{}/hugepages", node)
                                       : "/sys/kernel/mm/hugepages";
        const uint64_t large = host_.number(folder + "/hugepages-1048576kB/nr_hugepages") << 30;
        const uint64_t reserved = large + (host_.number(folder + "/hugepages-2048kB/nr_hugepages") << 21);
        if (reserved >= needed) continue;
        fail("hugepages",
             fmt::format("node {} has {} of hugepages, and needs about {}", node, format_size(reserved),
                         format_size(needed)),
             fmt::format("echo {} >{}/hugepages-2048kB/nr_hugepages",
                         (((needed - large) >> 21) + 127) / 64 * 64, folder));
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
        descriptors += plan_.rx_count() / port_nodes_.size() * port.rx_descriptors.value_or(4096);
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
