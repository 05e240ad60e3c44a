#include "config/changes.hpp"

#include <algorithm>

namespace idslb {

std::vector<std::string> keep_fixed_settings(const Settings& running, Settings& next) {
    std::vector<std::string> kept;
    const auto keep = [&kept](const char* name, const auto& old_value, auto& new_value) {
        if (old_value != new_value) kept.emplace_back(name);
        new_value = old_value;
    };
    // These two were checked against the new mode and links, and may not suit the running ones.
    const auto has_moved = [&](uint8_t link) {
        return link >= running.links.size() ||
               (next.links[link] != running.links[link] &&
                (next.links[link] != next.name || running.links[link] != running.name));
    };
    const bool links_moved = std::ranges::any_of(
        next.rules, [&](const RuleSettings& rule) { return std::ranges::any_of(rule.links, has_moved); });
    // Between the two inline modes, ports and rings stay as they are.
    const bool keeps_mode = next.mode != running.mode && !(next.is_inline() && running.is_inline());
    if (keeps_mode) keep("failure", running.failure, next.failure);
    if ((keeps_mode && !next.rules.empty()) || links_moved) {
        next.rules = running.rules;
        kept.emplace_back("rule");
    }
    next.links = running.links;
    if (!next.balance.seed) next.balance.seed = running.balance.seed;

    keep("name", running.name, next.name);
    if (keeps_mode) keep("mode", running.mode, next.mode);
    keep("failure.bypass_switch", running.failure.bypass_switch, next.failure.bypass_switch);
    std::vector<PortSettings> ports = running.ports;
    for (PortSettings& port : ports) {
        const auto same = std::ranges::find(next.ports, port.device, &PortSettings::device);
        if (same != next.ports.end()) port.silent_after = same->silent_after;
    }
    keep("port", ports, next.ports);
    keep("cores", running.cores, next.cores);
    keep("dpdk", running.dpdk, next.dpdk);
    keep("normalize.unwrap", running.balance.tunnels.unwrap, next.balance.tunnels.unwrap);
    keep("normalize.duplicates", running.duplicate_window, next.duplicate_window);
    keep("balance", running.balance, next.balance);
    if (!running.suricata.launch) keep("suricata.threads", running.suricata.threads, next.suricata.threads);
    keep("suricata.launch", running.suricata.launch, next.suricata.launch);
    keep("suricata.log_dir", running.suricata.log_dir, next.suricata.log_dir);
    keep("suricata.logs", running.suricata.logs, next.suricata.logs);
    if (next.suricata.workers() > max_workers)
        keep("suricata.instances", running.suricata.instances, next.suricata.instances);
    keep("flows.capacity", running.flows.capacity, next.flows.capacity);
    keep("bypass.hardware", running.bypass.hardware, next.bypass.hardware);
    keep("bypass.hardware_rules", running.bypass.hardware_rules, next.bypass.hardware_rules);
    // DPDK's own devices are set up while its heap can still grow.
    const auto needs_dpdk = [&running](const MirrorSettings& mirror) {
        return std::ranges::count(running.mirrors, mirror) == 0 &&
               std::ranges::count(mirror.devices, DeviceKind::kernel, &PortSettings::kind) !=
                   std::ssize(mirror.devices);
    };
    if (std::ranges::any_of(next.mirrors, needs_dpdk)) keep("mirror", running.mirrors, next.mirrors);
    keep("suricata.user", running.suricata.user, next.suricata.user);
    keep("metrics", running.metrics, next.metrics);
    keep("log", running.json_logs, next.json_logs);
    keep("control.group", running.control_group, next.control_group);
    return kept;
}

}  // namespace idslb
