#include "cli/doctor/init.hpp"

#include <fmt/core.h>

#include "base/json.hpp"
#include "base/text.hpp"

namespace idslb {

namespace {

bool has_routes(const Host& host, const Host::Nic& nic) {
    return !nic.interface.empty() &&
           std::ranges::any_of(host.lines("/proc/net/route"), [&nic](const std::string& line) {
               return line.starts_with(nic.interface + "\t");
           });
}

bool is_for_dpdk(const Host::Nic& nic) {
    constexpr auto drivers = std::to_array<std::string_view>({"", "vfio-pci", "uio_pci_generic", "igb_uio"});
    return nic.driver == "mlx5_core" ||
           (nic.interface.empty() && std::ranges::count(drivers, nic.driver) != 0);
}

// A kernel driver with no interface in sight has it in another network namespace.
bool is_in_use(const Host& host, const Host::Nic& nic) {
    return has_routes(host, nic) || (nic.interface.empty() && !is_for_dpdk(nic));
}

std::string device_of(const Host::Nic& nic) {
    return to_text(is_for_dpdk(nic) ? nic.pci : nic.interface, -1);
}

constexpr const char* form =
    R"(# For dpdk-ids-lb. Check it with: dpdk-ids-lb --config FILE --check, then idslbctl --config FILE doctor
#
# This host's ports:
{ports}
mode = "ids"  # only listens. "inline-ids" forwards, and "ips" also obeys Suricata's verdicts.

[[port]]
name = "outside"
device = {first}# peer = "inside"  # inline: where its packets leave

# [[port]]
# name = "inside"
# device = {second}
# [failure]
# worker_down = "pass"  # ips needs this: "pass" keeps the link up, "drop" lets nothing by uninspected

# [cores]  # chosen on the ports' NUMA nodes when absent
# rx = "1"
# workers = "2-{last_cpu}"

[suricata]
config = "/etc/suricata/suricata.yaml"
log_dir = "/var/log/suricata"
logs = "shared"  # one eve.json, where suricata.yaml says
threads = {threads}

# [metrics]
# listen = "127.0.0.1:9464"
)";

}  // namespace

size_t suggest_threads(const Host& host) {
    const size_t cpus = host.topology().node_of_cpu.size();
    return std::clamp<size_t>(cpus - std::min(cpus, 2 + cpus / 8), 1, max_workers);
}

Json suggest_config(const Host& host) {
    std::vector<Host::Nic> nics = host.nics();
    std::ranges::stable_sort(nics, {}, [&host](const Host::Nic& nic) {
        return std::tuple(is_in_use(host, nic), !is_for_dpdk(nic), nic.pci.empty());
    });
    Json ports = Json::array();
    std::string listing;
    for (const Host::Nic& nic : nics) {
        ports.push_back({{"pci", nic.pci},
                         {"interface", nic.interface},
                         {"driver", nic.driver},
                         {"node", nic.node},
                         {"megabits", nic.megabits},
                         {"routed", has_routes(host, nic)}});
        listing +=
            "#   " +
            printable(fmt::format("{:<13} {:<12} {:<10} node {}{}{}", nic.pci, nic.interface, nic.driver,
                                  nic.node, nic.megabits != 0 ? fmt::format(", {} Mbit/s", nic.megabits) : "",
                                  has_routes(host, nic) ? ", carries this host's own traffic" : "")) +
            "\n";
    }
    const auto choice = [&](size_t rank) {
        return rank < nics.size() && !is_in_use(host, nics[rank])
                   ? device_of(nics[rank])
                   : fmt::format("\"spare{}\"  # no free port was found: name one\n", rank);
    };
    const size_t threads = suggest_threads(host);
    return {{"ports", ports},
            {"config", fmt::format(form, fmt::arg("ports", listing), fmt::arg("first", choice(0)),
                                   fmt::arg("second", choice(1)), fmt::arg("last_cpu", threads + 1),
                                   fmt::arg("threads", threads))}};
}

}  // namespace idslb
