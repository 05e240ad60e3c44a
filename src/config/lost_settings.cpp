#include "config/lost_settings.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/suricata_table.hpp"

namespace idslb {
namespace {

void name_if_lost(const SuricataSetting& row, const SettingInUse& use, std::vector<std::string>& names) {
    if (row.is_lost == nullptr || use.value.empty() || !row.is_lost(use)) return;
    const std::string owner = use.port != nullptr ? use.port->device + "'s " : "";
    names.push_back(fmt::format("{}{} in {} is {}: {}", owner, row.name, use.settings.suricata.config,
                                row.fate == Fate::unsupported ? "not supported" : "not in force", row.words));
}

// Empty if every port can send them.
std::string why_rejects_are_lost(const Settings& settings) {
    if (settings.mode == Mode::ips) return "";
    if (settings.mode == Mode::inline_ids) return "inline-ids never disturbs a connection. Use ips for that";
    // A kernel interface has none only because the config says so.
    const auto mute = std::ranges::find_if(settings.ports, [](const PortSettings& port) {
        return port.kind != DeviceKind::kernel && port.reject_via.empty();
    });
    if (mute == settings.ports.end()) return "";
    return fmt::format("the port {} sends nothing. Give it a kernel interface as its reject_via", mute->name);
}

void name_lost_rejects(const SuricataYaml& yaml, const Settings& settings, std::vector<std::string>& names) {
    const std::string why = why_rejects_are_lost(settings);
    if (why.empty()) return;
    const size_t count = count_lines(yaml.rule_files(settings),
                                     [](std::string_view line) { return trim(line).starts_with("reject"); });
    if (count != 0) names.push_back(fmt::format("{} reject rules only alert: {}", count, why));
}

}  // namespace

std::vector<std::string> name_lost_settings(const SuricataYaml& yaml, const Settings& settings) {
    std::vector<std::string> names;
    for (const PortSettings& port : settings.ports) {
        const bool is_kernel = port.kind == DeviceKind::kernel;
        for (const auto& [key, value] :
             yaml.keys_of_interface(is_kernel ? "af-packet" : "dpdk.interfaces", port.device)) {
            const SuricataSetting* row =
                find_suricata_setting(is_kernel ? Place::af_packet : Place::dpdk, key);
            if (row != nullptr) name_if_lost(*row, {value, yaml, settings, &port}, names);
        }
    }
    for (const SuricataSetting& row : suricata_table()) {
        if (row.place != Place::yaml) continue;
        name_if_lost(row, {yaml.get(std::string(row.name)), yaml, settings, nullptr}, names);
    }
    name_lost_rejects(yaml, settings, names);
    return names;
}

}  // namespace idslb
