#include "config/suricata_yaml.hpp"

#include <fmt/core.h>
#include <glob.h>

#include <filesystem>
#include <fstream>

#include "base/child.hpp"
#include "base/text.hpp"
#include "config/suricata_options.hpp"
#include "config/suricata_values.hpp"

namespace idslb {

std::optional<SuricataYaml> SuricataYaml::read(const Settings& settings) {
    const SuricataSettings& suricata = settings.suricata;
    std::vector<std::string> command{"env",           "-C",           settings.folder, suricata.binary, "-c",
                                     suricata.config, "--dump-config"};
    command.insert(command.end(), suricata.args.begin(), suricata.args.end());
    const auto text = output_of(command, 30 * second);
    return text ? std::optional(SuricataYaml(*text)) : std::nullopt;
}

SuricataYaml::SuricataYaml(std::string_view dump) {
    for (const std::string_view line : split(dump, '\n')) {
        const size_t sign = line.find(" = ");
        if (sign == std::string_view::npos) continue;
        const std::string_view value = line.substr(sign + 3);
        values_[std::string(line.substr(0, sign))] = value == "(null)" ? "" : value;
    }
}

std::string SuricataYaml::get(const std::string& key) const {
    return values_.contains(key) ? values_.at(key) : "";
}

bool SuricataYaml::is(const std::string& key, bool wanted) const {
    return wanted ? is_true(get(key)) : is_false(get(key));
}

std::vector<std::string> SuricataYaml::items(const std::string& list) const {
    std::vector<std::string> keys;
    while (values_.contains(fmt::format("{}.{}", list, keys.size())))
        keys.push_back(fmt::format("{}.{}", list, keys.size()));
    return keys;
}

std::vector<std::string> SuricataYaml::outputs() const {
    std::vector<std::string> keys;
    for (const std::string& item : items("outputs")) {
        if (const std::string key = item + "." + get(item); is(key + ".enabled", true)) keys.push_back(key);
    }
    return keys;
}

std::map<std::string, std::string> SuricataYaml::keys_of_interface(const std::string& list,
                                                                   const std::string& device) const {
    std::map<std::string, std::string> keys;
    const std::vector<std::string> entries = items(list);
    for (const std::string& name : {device_as_in_settings(device), std::string("default")}) {
        const auto entry = std::ranges::find_if(entries, [&](const std::string& item) {
            return device_as_in_settings(get(item + ".interface")) == name;
        });
        if (entry == entries.end()) continue;
        const std::string stem = *entry + ".";
        for (const auto& [key, value] : values_) {
            if (!key.starts_with(stem) || value.empty()) continue;
            // A list, such as xdp-cpu-redirect, counts as one key.
            keys.emplace(split(std::string_view(key).substr(stem.size()), '.').front(), value);
        }
    }
    keys.erase("interface");
    return keys;
}

std::string SuricataYaml::command_socket() const {
    if (!is("unix-command.enabled", true) && get("unix-command.enabled") != "auto") return "";
    const std::string name = get("unix-command.filename");
    return std::filesystem::path("/var/run/suricata") / (name.empty() ? "suricata-command.socket" : name);
}

uint16_t SuricataYaml::community_seed() const {
    for (const std::string& output : outputs()) {
        if (is(output + ".community-id", true))
            return parse_number<uint16_t>(get(output + ".community-id-seed")).value_or(0);
    }
    return 0;
}

std::vector<std::string> SuricataYaml::rule_files(const Settings& settings) const {
    std::vector<std::string> files;
    const std::filesystem::path folder = settings.folder;
    for (const GivenOption& option : read_options(settings.suricata.args)) {
        if (option.name == "-S") return {folder / option.value};
        if (option.name == "-s") files.push_back(folder / option.value);
    }
    for (const std::string& item : items("rule-files"))
        files.push_back(folder / get("default-rule-path") / get(item));
    return files;
}

std::string SuricataYaml::warning_of_split_state(const Settings& settings) const {
    if (settings.suricata.instances == 1) return "";
    std::vector<std::string> patterns = rule_files(settings);
    const std::string thresholds = get("threshold-file");
    patterns.push_back(std::filesystem::path(settings.folder) /
                       (thresholds.empty() ? "/etc/suricata/threshold.config" : thresholds));
    const size_t count = count_lines(patterns, [&settings](std::string_view line) {
        return keeps_state_across_flows(line, settings.balance.key);
    });
    if (count == 0) return "";
    return fmt::format(
        "{} rules use thresholds, xbits or hostbits, which the {} instances cannot share, so they may alert "
        "late, twice or never. Threads do share them: set suricata.instances = 1 and suricata.threads = {}",
        count, settings.suricata.instances, settings.suricata.workers());
}

bool keeps_state_across_flows(std::string_view line, BalanceKey key) {
    const auto has = [line](std::initializer_list<std::string_view> words) {
        return std::ranges::any_of(words,
                                   [line](auto word) { return line.find(word) != std::string_view::npos; });
    };
    if (trim(line).starts_with('#') || trim(line).starts_with("suppress")) return false;
    const bool splits_pairs = key == BalanceKey::five_tuple;
    if (has({"hostbits:"})) return true;
    if (has({"xbits:"}) && (has({"ip_src", "ip_dst"}) || (splits_pairs && has({"ip_pair"})))) return true;
    return has({"threshold", "detection_filter", "rate_filter", "event_filter"}) &&
           (has({"by_src", "by_dst", "by_rule"}) || (splits_pairs && has({"by_both"})));
}

size_t count_lines(const std::vector<std::string>& patterns,
                   const std::function<bool(std::string_view)>& counts) {
    size_t count = 0;
    for (const std::string& pattern : patterns) {
        for (const std::string& path : files_matching(pattern)) {
            std::ifstream file(std::filesystem::is_regular_file(path) ? path : "");
            for (std::string line; std::getline(file, line);) count += counts(line) ? 1 : 0;
        }
    }
    return count;
}

std::vector<std::string> files_matching(const std::string& pattern) {
    glob_t found{};
    std::vector<std::string> paths;
    if (glob(pattern.c_str(), 0, nullptr, &found) == 0)
        paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
    return paths;
}

}  // namespace idslb
