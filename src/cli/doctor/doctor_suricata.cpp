// The doctor's checks of suricata.yaml, as Suricata itself reads it.

#include <fmt/core.h>
#include <glob.h>

#include <filesystem>

#include "base/child.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/doctor/doctor.hpp"

namespace idslb {

namespace {

class Dump {
public:
    explicit Dump(const std::string& text) {
        for (const std::string_view line : split(text, '\n')) {
            if (const size_t sign = line.find(" = "); sign != std::string_view::npos)
                values_[std::string(line.substr(0, sign))] = line.substr(sign + 3);
        }
    }

    std::string get(const std::string& key) const { return values_.contains(key) ? values_.at(key) : ""; }
    bool is(const std::string& key, bool wanted) const {
        const std::string value = lowercase(get(key));
        return wanted ? value == "yes" || value == "true" || value == "on"
                      : value == "no" || value == "false" || value == "off";
    }
    uint64_t memcaps() const {
        uint64_t total = 0;
        for (const auto& [key, value] : values_)
            total += key.ends_with(".memcap") ? parse_size(value).value_or(0) : 0;
        return total;
    }
    // Nothing if the yaml leaves them to Suricata.
    std::optional<std::set<uint16_t>> tunnel_ports(const std::string& tunnel) const {
        if (is("decoder." + tunnel + ".enabled", false)) return std::set<uint16_t>();
        std::string list = get("decoder." + tunnel + ".ports");
        for (const auto& [key, value] : values_) {
            if (list.starts_with('$') && key == "vars.port-groups." + list.substr(1)) list = value;
        }
        std::erase_if(list, [](char letter) { return letter == '[' || letter == ']' || letter == ' '; });
        std::set<uint16_t> ports;
        for (const std::string_view port : split(list, ','))
            ports.insert(parse_number<uint16_t>(port).value_or(0));
        return ports.contains(0) ? std::nullopt : std::optional(ports);
    }

private:
    std::map<std::string, std::string> values_;
};

// As Suricata finds them: -S stands in for the yaml's list, and -s adds to it.
std::vector<std::string> rule_files(const Dump& yaml, const Settings& settings) {
    std::vector<std::string> files;
    const std::filesystem::path folder = settings.folder;
    const std::vector<std::string>& args = settings.suricata.args;
    for (size_t i = 0; i < args.size(); ++i) {
        if (!args[i].starts_with("-S") && !args[i].starts_with("-s")) continue;
        const bool is_apart = args[i].size() == 2 && i + 1 < args.size();
        files.push_back(folder / (is_apart ? args[i + 1] : args[i].substr(2)));
        if (args[i][1] == 'S') return {files.back()};
    }
    for (unsigned i = 0;; ++i) {
        const std::string name = yaml.get(fmt::format("rule-files.{}", i));
        if (name.empty()) return files;
        files.push_back(folder / yaml.get("default-rule-path") / name);
    }
}

bool matches_a_file(const std::string& pattern) {
    glob_t found{};
    const int result = glob(pattern.c_str(), 0, nullptr, &found);
    globfree(&found);
    return result == 0;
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
    std::vector<std::string> command{"env",           "-C",           settings_.folder, suricata.binary, "-c",
                                     suricata.config, "--dump-config"};
    command.insert(command.end(), suricata.args.begin(), suricata.args.end());
    const auto text = output_of(command);
    if (!text && !output_of({"env", "-C", settings_.folder, suricata.binary, "-V"}))
        return fail("suricata", "cannot run " + suricata.binary,
                    edit(settings_.path, "set suricata.binary, or install Suricata 8"));
    if (!text)
        return fail("suricata",
                    (std::filesystem::exists(suricata.config) ? "Suricata cannot read " : "there is no ") +
                        suricata.config,
                    fmt::format("{} -c {} --dump-config", quoted(suricata.binary), quoted(suricata.config)));
    const Dump yaml(*text);

    for (const std::string& file : rule_files(yaml, settings_)) {
        if (!suricata.expects_rules() || matches_a_file(file)) continue;
        warn("rules", "there is no rule file " + file,
             file.ends_with("/suricata.rules")
                 ? "suricata-update"
                 : edit(settings_.path, "correct suricata.args, or rule-files in suricata.yaml"));
    }

    const uint64_t available = memory_line(host_, "MemTotal:") - memory_line(host_, "Hugetlb:");
    if (yaml.memcaps() * (suricata.instances + 1) > available) {
        warn("memory",
             fmt::format("the memcaps add up to {} for each of {} instances, and one more during "
                         "restart-workers, but the host has {}",
                         format_size(yaml.memcaps()), suricata.instances, format_size(available)),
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
    clash(yaml.is("detect.delayed-detect", true),
          "delayed-detect is ignored: a worker is ready only with its rules", "remove detect.delayed-detect");
    clash(yaml.is("livedev.use-for-tracking", false),
          "livedev.use-for-tracking is ignored: links never share flows",
          "remove it, and give ports the same link instead");
    clash(settings_.mode == Mode::ips && yaml.is("stream.inline", false),
          "with stream.inline off, an attack is seen only after it has passed", "set stream.inline: auto");

    const TunnelSettings& tunnels = settings_.balance.tunnels;
    for (const auto& [name, member] : udp_tunnels) {
        const std::vector<uint16_t>& ours = tunnels.*member;
        const auto theirs = yaml.tunnel_ports(std::string(name));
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
