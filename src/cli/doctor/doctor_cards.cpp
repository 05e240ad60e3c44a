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
bool has_driver_library(const Host& host, std::string_view library) {
    for (const std::string prefix : {"/usr/lib/", "/usr/local/lib/"}) {
        for (const std::string& platform : host.names_in(prefix)) {
            for (const std::string& version : host.names_in(prefix + platform + "/dpdk")) {
                if (std::ranges::any_of(
                        host.names_in(fmt::format("{}{}/dpdk/{}", prefix, platform, version)),
                        [library](const std::string& name) { return name.starts_with(library); }))
                    return true;
            }
        }
    }
    return false;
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
             "modprobe -a mlx5_ib ib_uverbs");
    }
    if (host_.text("/sys/bus/pci/devices/" + nic.pci + "/class").starts_with("0x0207")) {
        fail("firmware", nic.pci + " is in InfiniBand mode",
             fmt::format("mstconfig -d {} set LINK_TYPE_P1=ETH LINK_TYPE_P2=ETH  # then reboot", nic.pci));
    }
    if (facts.needs_hash_rules) check_whole_card(nic);
    if (facts.keeps_link_up && !nic.interface.empty()) check_link_settings(port, nic);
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
    if (host_.text("/proc/sys/net/ipv6/conf/" + nic.interface + "/disable_ipv6") == "0") {
        warn("ipv6",
             fmt::format("the host will send IPv6 autoconfiguration onto the link of {}", nic.interface),
             fmt::format("sysctl {}", quoted("net/ipv6/conf/" + nic.interface + "/disable_ipv6") + "=1"));
    }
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
