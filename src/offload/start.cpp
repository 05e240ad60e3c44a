#include "offload/start.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "dpdk/host_devices.hpp"

namespace idslb {

namespace {

// Empty if nothing.
std::string what_it_offloads(const NicAbilities& can, Mode mode) {
    if (!can.drop) return "";
    if (mode == Mode::ids) return "bypassed flows";
    if (can.hairpin && can.exact) return mode == Mode::ips ? "bypassed and blocked flows" : "bypassed flows";
    return mode == Mode::ips ? "blocked flows only" : "";
}

}  // namespace

std::unique_ptr<Offloader> start_offloader(const Settings& settings,
                                           const std::vector<std::unique_ptr<Port>>& ports,
                                           std::deque<OffloadRings>& all_rings) {
    std::vector<NicPort> nics;
    for (size_t i = 0; i < ports.size(); ++i) {
        const PortSettings& port = settings.ports[i];
        const NicAbilities can =
            nics.emplace_back(ports[i]->open_rules(), port.link, settings.bypass.hardware_rules).abilities();
        const std::string what = what_it_offloads(can, settings.mode);
        if (!what.empty()) {
            log::info("port \"{}\" offloads {}; its rules can do: {}", port.name, what,
                      join(can.names(), ", "));
        } else if (settings.bypass.hardware == Hardware::required) {
            refuse_port(
                port,
                fmt::format(
                    R"({} cannot offload in this mode, and bypass.hardware is "required". Use "auto", or another NIC)",
                    ports[i]->traits().driver));
        } else {
            log::info("port \"{}\" offloads nothing; its flows are bypassed in software", port.name);
        }
    }
    std::vector<OffloadRings*> pointers;
    std::ranges::transform(all_rings, std::back_inserter(pointers),
                           [](OffloadRings& rings) { return &rings; });
    return std::make_unique<Offloader>(std::move(nics), std::move(pointers), settings.is_inline());
}

}  // namespace idslb
