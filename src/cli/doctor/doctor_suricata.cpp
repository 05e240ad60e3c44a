// The doctor's checks of suricata.yaml, as Suricata itself reads it.

#include <fmt/core.h>

#include <filesystem>

#include "base/child.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/doctor/doctor.hpp"
#include "config/lost_settings.hpp"

namespace idslb {

namespace {

uint64_t memcaps_of(const SuricataYaml& yaml) {
    uint64_t total = 0;
    for (const auto& [key, value] : yaml.values())
        total += key.ends_with(".memcap") ? parse_size(value).value_or(0) : 0;
    return total;
}

// Nothing if the yaml leaves them to Suricata.
std::optional<std::set<uint16_t>> tunnel_ports_of(const SuricataYaml& yaml, const std::string& tunnel) {
    if (yaml.is("decoder." + tunnel + ".enabled", false)) return std::set<uint16_t>();
    std::string list = yaml.get("decoder." + tunnel + ".ports");
    if (list.starts_with('$')) list = yaml.get("vars.port-groups." + list.substr(1));
    std::erase_if(list, [](char letter) { return letter == '[' || letter == ']' || letter == ' '; });
    std::set<uint16_t> ports;
    for (const std::string_view port : split(list, ','))
        ports.insert(parse_number<uint16_t>(port).value_or(0));
    return ports.contains(0) ? std::nullopt : std::optional(ports);
}

uint64_t memory_line(const Host& host, const std::string& name) {
    for (const std::string& line : host.lines("/proc/meminfo")) {
        if (line.starts_with(name)) return std::strtoull(line.c_str() + name.size(), nullptr, 10) << 10;
    }
    return 0;
}

}  // namespace

void Doctor::check_suricata() {
    const SuricataSettings& suricata = settings_.suricata;
    const auto read = SuricataYaml::read(settings_);
    if (!read && !output_of({"env", "-C", settings_.folder, suricata.binary, "-V"}))
        return fail("suricata", "cannot run " + suricata.binary,
                    edit(settings_.path, "set suricata.binary, or install Suricata 8"));
    if (!read)
        return fail("suricata",
                    (std::filesystem::exists(suricata.config) ? "Suricata cannot read " : "there is no ") +
                        suricata.config,
                    fmt::format("{} -c {} --dump-config", quoted(suricata.binary), quoted(suricata.config)));
    const SuricataYaml& yaml = *read;

    for (const std::string& file : yaml.rule_files(settings_)) {
        if (!suricata.expects_rules() || !files_matching(file).empty()) continue;
        warn("rules", "there is no rule file " + file,
             file.ends_with("/suricata.rules")
                 ? "suricata-update"
                 : edit(settings_.path, "correct suricata.args, or rule-files in suricata.yaml"));
    }
    if (const std::string problem = yaml.warning_of_split_state(settings_); !problem.empty())
        warn("instances", problem, edit(settings_.path, "use threads in place of instances"));

    const uint64_t available = memory_line(host_, "MemTotal:") - memory_line(host_, "Hugetlb:");
    if (memcaps_of(yaml) * (suricata.instances + 1) > available) {
        warn("memory",
             fmt::format("the memcaps add up to {} for each of {} instances, and one more during "
                         "restart-workers, but the host has {}",
                         format_size(memcaps_of(yaml)), suricata.instances, format_size(available)),
             edit(suricata.config, "lower each memcap: they are per instance"));
    }
    const auto clash = [&](bool found, const char* problem, const char* change) {
        if (found) warn("suricata.yaml", problem, edit(suricata.config, change));
    };
    clash(yaml.is("threading.set-cpu-affinity", true),
          "every instance would pin its threads to the same CPUs, whatever [cores] says",
          "set threading.set-cpu-affinity: no");
    clash(!yaml.get("run-as.user").empty() && suricata.user.empty(),
          "Suricata would drop root, and could not write its logs",
          "remove run-as, and set suricata.user in sensor.toml");
    for (const std::string& lost : name_lost_settings(yaml, settings_))
        warn("suricata.yaml", lost, edit(suricata.config, "remove what you can do without"));
    clash(settings_.mode == Mode::ips && yaml.is("stream.inline", false),
          "with stream.inline off, an attack is seen only after it has passed", "set stream.inline: auto");
    // No other output of a stock Suricata does that.
    const auto is_lua = [](const std::string& output) { return output.ends_with(".lua"); };
    clash(suricata.fast_lane != FastLane::off && std::ranges::any_of(yaml.outputs(), is_lua),
          "the output lua keeps every packet off the fast lane",
          "turn the lua output off, or set suricata.fast_lane = \"off\" in sensor.toml");

    const TunnelSettings& tunnels = settings_.balance.tunnels;
    for (const auto& [name, member] : udp_tunnels) {
        const std::vector<uint16_t>& ours = tunnels.*member;
        const auto theirs = tunnel_ports_of(yaml, std::string(name));
        if (!theirs || *theirs == std::set(ours.begin(), ours.end())) continue;
        std::vector<std::string> ports;
        for (const uint16_t port : *theirs) ports.push_back(std::to_string(port));
        warn("suricata.yaml",
             fmt::format("Suricata looks for {} on other ports than the appliance, so its flows may be split",
                         name),
             edit(settings_.path, fmt::format("set balance.{}_ports = [{}]", name, join(ports, ", "))));
    }
}

}  // namespace idslb
