#include "config/changes.hpp"

#include <algorithm>

namespace idslb {
namespace {

// The running settings, with those of `next` that a reload can change.
Settings with_reloadable(Settings settings, const Settings& next) {
    settings.path = next.path;
    settings.folder = next.folder;
    settings.warnings = next.warnings;
    settings.state_dir = next.state_dir;
    settings.mode = next.mode;
    settings.rules = next.rules;
    settings.record = next.record;
    settings.mirrors = next.mirrors;
    settings.event_log = next.event_log;
    settings.flows.timeouts = next.flows.timeouts;

    for (PortSettings& port : settings.ports) {
        const auto same = std::ranges::find(next.ports, port.device, &PortSettings::device);
        if (same != next.ports.end()) port.silent_after = same->silent_after;
    }

    FailureSettings& failure = settings.failure;
    failure.pass_when_down = next.failure.pass_when_down;
    failure.overload = next.failure.overload;
    failure.existing = next.failure.existing;
    failure.adopts = next.failure.adopts;
    failure.adopts_always = next.failure.adopts_always;
    failure.always_forward = next.failure.always_forward;
    failure.freeze_timeout = next.failure.freeze_timeout;
    failure.adopt_window = next.failure.adopt_window;
    failure.hung_timeout = next.failure.hung_timeout;

    SuricataSettings& suricata = settings.suricata;
    suricata.binary = next.suricata.binary;
    suricata.plugin = next.suricata.plugin;
    suricata.config = next.suricata.config;
    suricata.args = next.suricata.args;
    suricata.instances = next.suricata.instances;
    suricata.threads = next.suricata.threads;
    suricata.fast_lane = next.suricata.fast_lane;

    BypassSettings& bypass = settings.bypass;
    bypass.from_suricata = next.bypass.from_suricata;
    bypass.after_packets = next.bypass.after_packets;
    bypass.after_bytes = next.bypass.after_bytes;
    bypass.filter = next.bypass.filter;
    bypass.trusted_tunnels = next.bypass.trusted_tunnels;
    bypass.payload_depth = next.bypass.payload_depth;
    return settings;
}

bool has_rule_on_moved_link(const Settings& running, const Settings& next) {
    const auto has_moved = [&](uint8_t link) {
        if (link >= running.links.size()) return true;
        // A link with no name of its own has the appliance's.
        if (next.links[link] == next.name && running.links[link] == running.name) return false;
        return next.links[link] != running.links[link];
    };
    return std::ranges::any_of(
        next.rules, [&](const RuleSettings& rule) { return std::ranges::any_of(rule.links, has_moved); });
}

// DPDK's own devices are set up while its heap can still grow.
bool has_new_dpdk_mirror(const Settings& running, const Settings& next) {
    return std::ranges::any_of(next.mirrors, [&running](const MirrorSettings& mirror) {
        if (std::ranges::count(running.mirrors, mirror) != 0) return false;
        return std::ranges::any_of(mirror.devices,
                                   [](const PortSettings& port) { return port.kind != DeviceKind::kernel; });
    });
}

// Sets a setting back, and notes its name if that changed it.
struct Keeper {
    std::vector<std::string> names;

    template <typename Value>
    void operator()(const char* name, const Value& kept, Value& wanted) {
        if (wanted != kept) names.emplace_back(name);
        wanted = kept;
    }
};

// Some settings can be reloaded, but not to every value.
void keep_unsuitable(const Settings& running, Settings& next, Keeper& keep) {
    // Between the two inline modes, ports and rings stay as they are.
    const bool keeps_mode = next.is_inline() != running.is_inline();
    // The failure policy and the rules were written for the new mode and links.
    if (keeps_mode) keep("failure", running.failure, next.failure);
    // It would promise that nothing crosses uninspected, while the kernel is still ready to forward.
    if (running.failure.kernel_forwards && !next.failure.pass_when_down)
        keep("failure", running.failure, next.failure);
    if ((keeps_mode && !next.rules.empty()) || has_rule_on_moved_link(running, next)) {
        next.rules = running.rules;
        keep.names.emplace_back("rule");
    }
    if (keeps_mode) keep("mode", running.mode, next.mode);
    if (!running.suricata.launch) keep("suricata.threads", running.suricata.threads, next.suricata.threads);
    if (next.suricata.workers() > max_workers)
        keep("suricata.instances", running.suricata.instances, next.suricata.instances);
    if (has_new_dpdk_mirror(running, next)) keep("mirror", running.mirrors, next.mirrors);
}

// This only finds the names. A setting that has none here is kept all the same.
void name_differences(const Settings& kept, Settings wanted, Keeper& keep) {
    wanted.links = kept.links;  // they follow from the name and the ports
    if (!wanted.balance.seed) wanted.balance.seed = kept.balance.seed;
    keep("name", kept.name, wanted.name);
    keep("failure.appliance_down", kept.failure.kernel_forwards, wanted.failure.kernel_forwards);
    keep("failure.bypass_switch", kept.failure.bypass_switch, wanted.failure.bypass_switch);
    keep("port", kept.ports, wanted.ports);
    keep("cores", kept.cores, wanted.cores);
    keep("dpdk", kept.dpdk, wanted.dpdk);
    keep("normalize.unwrap", kept.balance.tunnels.unwrap, wanted.balance.tunnels.unwrap);
    keep("normalize.duplicates", kept.duplicate_window, wanted.duplicate_window);
    keep("balance", kept.balance, wanted.balance);
    keep("suricata.launch", kept.suricata.launch, wanted.suricata.launch);
    keep("suricata.log_dir", kept.suricata.log_dir, wanted.suricata.log_dir);
    keep("suricata.logs", kept.suricata.logs, wanted.suricata.logs);
    keep("flows.capacity", kept.flows.capacity, wanted.flows.capacity);
    keep("bypass.hardware", kept.bypass.hardware, wanted.bypass.hardware);
    keep("bypass.hardware_rules", kept.bypass.hardware_rules, wanted.bypass.hardware_rules);
    keep("suricata.user", kept.suricata.user, wanted.suricata.user);
    keep("metrics", kept.metrics, wanted.metrics);
    keep("log", kept.json_logs, wanted.json_logs);
    keep("control.group", kept.control_group, wanted.control_group);
    keep("control.read_group", kept.read_group, wanted.read_group);
    keep("other settings", kept, wanted);
}

}  // namespace

std::vector<std::string> keep_fixed_settings(const Settings& running, Settings& next) {
    Keeper keep;
    keep_unsuitable(running, next, keep);
    Settings kept = with_reloadable(running, next);
    name_differences(kept, next, keep);
    next = std::move(kept);
    return keep.names;
}

}  // namespace idslb
