#include "daemon/config_check.hpp"

#include "api/client.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "config/lost_settings.hpp"
#include "daemon/commands/control_server.hpp"
#include "daemon/event_log.hpp"
#include "daemon/suricata/suricata_process.hpp"
#include "dpdk/kernel_interface.hpp"
#include "dpdk/wire_ports.hpp"
#include "record/packet_test.hpp"
#include "rules/own_networks.hpp"
#include "rules/port_filter.hpp"
#include "rules/rule_set.hpp"

namespace idslb {
namespace {

struct CheckFindings {
    std::optional<ConfigFile> config;  // if it parses
    std::vector<std::string> errors;
    std::vector<std::string> warnings;

    void warn(const std::vector<std::string>& more) {
        warnings.insert(warnings.end(), more.begin(), more.end());
    }
};

void check_copy_filters(const Settings& settings) {
    std::vector<Selection> selections{settings.record ? settings.record->selection : Selection()};
    std::ranges::transform(settings.mirrors, std::back_inserter(selections), &MirrorSettings::selection);
    for (const Selection& selection : selections)
        PacketTest(selection.filter, PacketTest::Reach::every_layer, {}).matches({});
}

void check_port_filters(const Settings& settings) {
    for (const PortSettings& port : settings.ports) {
        if (!port.filter.empty()) filter_of_port(port, is_raw_ip_interface(port.device));
    }
}

std::vector<std::string> warnings_of_yaml(const Settings& settings) {
    const auto yaml = settings.suricata.launch ? SuricataYaml::read(settings) : std::nullopt;
    return yaml ? name_lost_settings(*yaml, settings) : std::vector<std::string>();
}

CheckFindings examine_config(const std::string& path) {
    CheckFindings findings;
    std::optional<ListReader> lists;
    try {
        const Settings& settings = findings.config.emplace(ConfigFile::read(path)).settings;
        findings.warn(settings.warnings);
        findings.warn(warnings_of_yaml(settings));
        check_port_filters(settings);
        check_copy_filters(settings);
        lists.emplace(settings, ListReader::OnError::go_on);
        findings.warn(RuleSet::compile(settings, *lists, 0).warnings);
        findings.warn(warnings_of_home_net(settings, *lists));
        if (settings.suricata.launch) SuricataProcess::check_yaml_exists(settings.suricata);
        if (settings.failure.kernel_forwards) {
            refuse_ports_without_kernel(settings);
            for (const std::string& block : kernel_rules_of(settings, {}, {}).unkept)
                findings.warnings.push_back("while the kernel forwards, " + block);
        }
    } catch (const InputError& error) {
        findings.errors.emplace_back(error.what());
    }
    if (lists)
        findings.errors.insert(findings.errors.begin(), lists->problems().begin(), lists->problems().end());
    return findings;
}

// If the file gives a new name, its appliance still runs under the one in the last good copy.
Json ask_what_needs_restart(const ConfigFile& config) {
    const Json request{{"command", "compare-config"}, {"text", config.text}};
    try {
        return ask_appliance(config.settings.name, request).at("needs_restart");
    } catch (const NoAppliance&) {
        const auto copy = LastGood::of_configs().find(config.settings.path);
        if (!copy) throw;
        return ask_appliance(parse_settings(*copy, config.settings.path).name, request).at("needs_restart");
    }
}

Json report_of(CheckFindings findings) {
    Json reload_would_do = false;
    Json needs_restart = Json::array();
    try {
        if (findings.errors.empty() && findings.config) {
            needs_restart = ask_what_needs_restart(*findings.config);
            reload_would_do = needs_restart.empty();
        }
    } catch (const NoAppliance&) {
        reload_would_do = nullptr;
    } catch (const std::exception& error) {
        findings.warnings.push_back(fmt::format("cannot count on a reload: {}", error.what()));
    }
    return {{"valid", findings.errors.empty()},
            {"errors", findings.errors},
            {"warnings", findings.warnings},
            {"reload_would_do", reload_would_do},
            {"needs_restart", needs_restart}};
}

}  // namespace

int check_config(const std::string& path, bool as_json) {
    const CheckFindings findings = examine_config(path);
    if (as_json) {
        fmt::print("{}", to_text(report_of(findings)));
        return findings.errors.empty() ? 0 : 2;
    }
    for (const std::string& warning : findings.warnings) log::warning("{}", warning);
    if (!findings.errors.empty() || !findings.config) throw InputError(join(findings.errors, ". Also: "));
    const Settings& settings = findings.config->settings;
    fmt::print(
        "{} is valid: mode {}, {} ports, {} worker threads. idslbctl doctor checks it against this host.\n",
        settings.path, mode_names.at(static_cast<size_t>(settings.mode)), settings.ports.size(),
        settings.suricata.workers());
    return 0;
}

// Compiling server names can take a minute, and finds no fault that reading them does not.
void check_ports_and_rules(const Settings& settings) {
    if (settings.ports.empty()) throw InputError(settings.path + " has no [[port]]");
    check_port_filters(settings);
    check_copy_filters(settings);
    ListReader lists(settings, ListReader::OnError::fall_back);
    RuleSet::check(settings, lists);
}

void check_for_start(const Settings& settings) {
    check_ports_and_rules(settings);
    if (settings.failure.kernel_forwards) refuse_ports_without_kernel(settings);
    if (settings.suricata.launch) SuricataProcess::check_installed(settings.suricata);
    EventLog::check(settings.event_log);
    ControlServer::check_groups(settings);
}

ConfigFile config_for_start(const std::string& path) {
    return ConfigFile::read_or_fall_back(path, LastGood::of_configs(), check_for_start);
}

}  // namespace idslb
