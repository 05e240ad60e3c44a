// The doctor's checks of what each family of NICs needs.

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/child.hpp"
#include "base/text.hpp"
#include "cli/doctor/doctor.hpp"

namespace idslb {
namespace {

// As Debian, and DPDK's own "meson install", lay them out.
std::vector<std::string> driver_libraries(const Host& host) {
    std::vector<std::string> names;
    for (const std::string prefix : {"/usr/lib/", "/usr/local/lib/"}) {
        for (const std::string& platform : host.names_in(prefix)) {
            for (const std::string& version : host.names_in(prefix + platform + "/dpdk"))
                std::ranges::move(host.names_in(fmt::format("{}{}/dpdk/{}", prefix, platform, version)),
                                  std::back_inserter(names));
        }
    }
    return names;
}

bool has_driver_library(const Host& host, std::string_view library) {
    return std::ranges::any_of(driver_libraries(host),
                               [library](const std::string& name) { return name.starts_with(library); });
}

// A vdev's name begins with its driver's, as "net_af_xdp0" does with that of librte_net_af_xdp.so.
bool has_driver_of_vdev(const Host& host, const std::string& device) {
    return std::ranges::any_of(driver_libraries(host), [&device](const std::string& name) {
        return ("librte_" + device).starts_with(split(name, '.').front());
    });
}

// The driver also takes a compressed file, and one that is named for the card's serial number.
bool has_firmware(const Host& host, const std::filesystem::path& file) {
    return std::ranges::any_of(std::array{"/lib/firmware", "/lib/firmware/updates"}, [&](const char* folder) {
        return std::ranges::any_of(
            host.names_in(folder / file.parent_path()),
            [&file](const std::string& name) { return name.starts_with(file.stem().string()); });
    });
}

}  // namespace

void Doctor::check_card(const PortSettings& port, const Host::Nic& nic) {
    const DriverFacts& facts = host_.facts_of(nic);
    if (!facts.is_known()) return;
    if (!has_driver_library(host_, facts.library))
        fail("driver", fmt::format("DPDK's driver for {} is not installed", nic.pci),
             fmt::format("apt-get install {}", facts.package));
    if (!facts.firmware_file.empty() && !has_firmware(host_, facts.firmware_file)) {
        fail("firmware",
             fmt::format("{} does not start without /lib/firmware/{}", nic.pci, facts.firmware_file),
             fmt::format("apt-get install {}  # from non-free-firmware", facts.firmware_package));
    }
    if (!facts.kernel_driver.empty() && nic.driver != facts.kernel_driver) {
        fail("driver", fmt::format("{} must stay bound to {}, even for DPDK", nic.pci, facts.kernel_driver),
             fmt::format("dpdk-devbind.py --bind {} {}", facts.kernel_driver, nic.pci));
    } else if (!facts.kernel_driver.empty() &&
               !host_.has("/sys/bus/pci/devices/" + nic.pci + "/infiniband_verbs")) {
        fail("driver", nic.pci + " has no verbs device, through which DPDK drives it",
             fmt::format("modprobe -a {} ib_uverbs", facts.verbs_module));
    }
    if (host_.text("/sys/bus/pci/devices/" + nic.pci + "/class").starts_with("0x0207")) {
        fail("firmware", nic.pci + " is in InfiniBand mode",
             fmt::format("mstconfig -d {} set LINK_TYPE_P1=ETH LINK_TYPE_P2=ETH  # then reboot", nic.pci));
    }
    if (facts.needs_hash_rules) check_whole_card(nic);
    if (facts.keeps_link_up && !nic.interface.empty()) check_link_settings(port, nic);
}

void Doctor::check_vdev(const PortSettings& port) {
    const auto loads_a_driver = [](const std::string& argument) { return argument.starts_with("-d"); };
    if (std::ranges::any_of(settings_.dpdk.eal_args, loads_a_driver) ||
        has_driver_of_vdev(host_, port.device))
        return;
    fail("driver", fmt::format("DPDK has no driver for {}", port.device),
         "apt-cache search librte-net-  # then install its package, or correct the name");
}

void Doctor::check_vmbus_device(const PortSettings& port) {
    const std::string folder = "/sys/bus/vmbus/devices/" + port.device;
    if (!host_.has(folder)) {
        return fail("device", fmt::format("this host has no VMBus device {}", port.device),
                    "readlink /sys/class/net/*/device  # lists the ids");
    }
    const DriverFacts& facts = facts_of_driver("net_netvsc");
    if (!has_driver_library(host_, facts.library))
        fail("driver", fmt::format("DPDK's driver for {} is not installed", port.device),
             fmt::format("apt-get install {}", facts.package));
    if (host_.link_name(folder + "/driver") != "uio_hv_generic") {
        fail("driver", fmt::format("{} is not bound to uio_hv_generic, which DPDK needs", port.device),
             fmt::format("driverctl -b vmbus set-override {} uio_hv_generic", port.device));
    }
}

void Doctor::check_whole_card(const Host::Nic& nic) {
    for (const Host::Nic& other : host_.nics()) {
        if (other.interface.empty() || other.pci == nic.pci ||
            !other.pci.starts_with(nic.pci.substr(0, nic.pci.find('.'))))
            continue;
        warn("card",
             fmt::format("the appliance will change the RSS of {} too, which is on the card of {}",
                         other.interface, nic.pci),
             "dpdk-devbind.py --bind vfio-pci " + other.pci + "  # unless the host needs it");
    }
}

void Doctor::check_link_settings(const PortSettings& port, const Host::Nic& nic) {
    check_ipv6(nic.interface);
    if (!settings_.is_inline() || !port.propagate_link) return;
    const std::string key = nic.pci.ends_with(".1") ? "KEEP_ETH_LINK_UP_P2" : "KEEP_ETH_LINK_UP_P1";
    const auto firmware = output_of({"mstconfig", "-d", nic.pci, "query", key}, 30 * second);
    if (!firmware) {
        warn("link", fmt::format("cannot read whether the firmware of {} lets its link go down", nic.pci),
             "apt-get install mstflint  # and run this as root");
    } else if (firmware->find("True") != std::string::npos) {
        warn("link",
             fmt::format("the firmware keeps the link of {} up, so switches will not see a failure", nic.pci),
             fmt::format("mstconfig -d {} set {}=0  # then reboot", nic.pci, key));
    }
}

}  // namespace idslb
