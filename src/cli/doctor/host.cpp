#include "cli/doctor/host.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"
#include "base/units.hpp"

namespace idslb {

namespace fs = std::filesystem;

std::string Host::text(const std::string& path) const {
    return read_line(root_ + path);
}

uint64_t Host::number(const std::string& path) const {
    const std::string line = text(path);
    return parse_number<uint64_t>(line.substr(0, line.find_first_not_of("0123456789"))).value_or(0);
}

std::set<unsigned> Host::cpus(const std::string& path) const {
    const auto list = parse_cpu_list(text(path)).value_or(std::vector<unsigned>());
    return {list.begin(), list.end()};
}

std::vector<std::string> Host::names_in(const std::string& folder) const {
    std::vector<std::string> names;
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(root_ + folder, absent))
        names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
}

std::vector<std::string> Host::lines(const std::string& path) const {
    return read_lines(root_ + path);
}

bool Host::has(const std::string& path) const {
    std::error_code absent;
    return fs::exists(fs::symlink_status(root_ + path, absent));
}

std::string Host::link_name(const std::string& path) const {
    std::error_code absent;
    return fs::read_symlink(root_ + path, absent).filename();
}

bool Host::is_virtual() const {
    return std::ranges::any_of(lines("/proc/cpuinfo"), [](const std::string& line) {
        return line.starts_with("flags") && std::ranges::count(split(line, ' '), "hypervisor") != 0;
    });
}

bool Host::uses_interface(const std::string& name) const {
    const auto is_route = [&name](const std::string& line) { return line.starts_with(name + "\t"); };
    const auto is_address = [&name](const std::string& line) {
        return line.ends_with(" " + name) && !line.starts_with("fe80");
    };
    const auto is_upper = [](const std::string& file) { return file.starts_with("upper_"); };
    return std::ranges::any_of(lines("/proc/net/route"), is_route) ||
           std::ranges::any_of(lines("/proc/net/if_inet6"), is_address) ||
           std::ranges::any_of(names_in("/sys/class/net/" + name), is_upper);
}

std::vector<Host::Nic> Host::nics() const {
    std::vector<Nic> all;
    for (const std::string& address : names_in("/sys/bus/pci/devices")) {
        const std::string folder = "/sys/bus/pci/devices/" + address;
        if (!text(folder + "/class").starts_with("0x02")) continue;
        auto interfaces = names_in(folder + "/net");
        for (const std::string& child : names_in(folder)) {
            if (child.starts_with("virtio")) interfaces = names_in(fmt::format("{}/{}/net", folder, child));
        }
        all.push_back({address, interfaces.empty() ? "" : interfaces.front(), link_name(folder + "/driver"),
                       static_cast<int>(number(folder + "/numa_node"))});
    }
    for (const std::string& name : names_in("/sys/class/net")) {
        const std::string folder = "/sys/class/net/" + name;
        if (number(folder + "/type") != 1) continue;  // Ethernet
        auto nic = std::ranges::find(all, name, &Nic::interface);
        if (nic == all.end()) nic = all.insert(nic, {"", name, link_name(folder + "/device/driver")});
        nic->megabits = number(folder + "/speed");
    }
    return all;
}

std::optional<Host::Nic> Host::nic_of(const PortSettings& port) const {
    const std::vector<Nic> all = nics();
    const auto found =
        std::ranges::find(all, port.device, port.kind == DeviceKind::pci ? &Nic::pci : &Nic::interface);
    if (found == all.end() && has("/sys/class/net/" + port.device)) return Nic{"", port.device, ""};
    return found != all.end() ? std::optional(*found) : std::nullopt;
}

Topology Host::topology() const {
    return root_.empty() ? Topology::of_this_host() : Topology::under(root_);
}

}  // namespace idslb
