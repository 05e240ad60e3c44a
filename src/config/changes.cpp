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
    if (next.mode != running.mode) keep("failure", running.failure, next.failure);
    if ((next.mode != running.mode && !next.rules.empty()) || links_moved) {
        next.rules = running.rules;
        kept.emplace_back("rule");
    }
    next.links = running.links;
    if (!next.balance.seed) next.balance.seed = running.balance.seed;

    keep("name", running.name, next.name);
    keep("mode", running.mode, next.mode);
    keep("port", running.ports, next.ports);
    keep("cores", running.cores, next.cores);
    keep("dpdk", running.dpdk, next.dpdk);
    keep("balance", running.balance, next.balance);
    keep("suricata.threads", running.suricata.threads, next.suricata.threads);
    keep("suricata.launch", running.suricata.launch, next.suricata.launch);
    keep("suricata.log_dir", running.suricata.log_dir, next.suricata.log_dir);
    if (next.suricata.workers() > max_workers)
        keep("suricata.instances", running.suricata.instances, next.suricata.instances);
    keep("flows.capacity", running.flows.capacity, next.flows.capacity);
    keep("bypass.hardware", running.bypass.hardware, next.bypass.hardware);
    keep("bypass.hardware_rules", running.bypass.hardware_rules, next.bypass.hardware_rules);
    keep("record", running.record, next.record);
    keep("mirror", running.mirrors, next.mirrors);
    keep("suricata.user", running.suricata.user, next.suricata.user);
    keep("metrics", running.metrics, next.metrics);
    keep("log", running.json_logs, next.json_logs);
    keep("control.group", running.control_group, next.control_group);
    return kept;
}

}  // namespace idslb
