#include "cli/doctor/doctor.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "base/child.hpp"
#include "base/error.hpp"
#include "base/json.hpp"

namespace idslb {

std::string quoted(const std::string& word) {
    const auto is_plain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 ||
               std::string_view("/._-:").find(static_cast<char>(letter)) != std::string_view::npos;
    };
    if (std::ranges::all_of(word, is_plain)) return word;
    std::string text = "'";
    for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string{letter};
    return text + "'";
}

std::string Doctor::edit(const std::string& path, const std::string& change) const {
    return fmt::format("editor {}  # {}", quoted(path), change);
}

std::set<unsigned> Doctor::pollers() const {
    std::set<unsigned> cpus;
    for (const ThreadPlan& thread : plan_.threads) cpus.insert(thread.cpu);
    return cpus;
}

bool Doctor::has_failed(const std::string& check) const {
    return std::ranges::any_of(
        findings_, [&check](const Finding& each) { return each.stops_start && each.check == check; });
}

// Only the appliance itself knows all that it refuses.
void Doctor::check_as_a_start_would() {
    const auto beside_us = std::filesystem::read_symlink("/proc/self/exe").replace_filename("dpdk-ids-lb");
    const std::string program = std::filesystem::exists(beside_us) ? beside_us.string() : "dpdk-ids-lb";
    const auto answer = output_of({program, "--config", settings_.path, "--check-host"});
    const Json problems = Json::parse(answer.value_or(""), nullptr, false);
    if (!problems.is_array()) {
        return fail("appliance", "cannot have " + program + " check this host",
                    fmt::format("{} --config {} --check-host", quoted(program), quoted(settings_.path)));
    }
    // What is known already has a better remedy.
    const bool knows_of_a_device = has_failed("device") || has_failed("driver");
    const bool knows_of_suricata = has_failed("suricata");
    for (const Json& each : problems) {
        const std::string check = each.at("check");
        if ((check == "device" && knows_of_a_device) || (check == "suricata" && knows_of_suricata)) continue;
        fail(check, each.at("problem"), edit(settings_.path, "or change the host, as the problem says"));
    }
}

Json Doctor::examine() {
    for (const PortSettings& port : settings_.ports) check_port(port);
    for (const MirrorSettings& mirror : settings_.mirrors) {
        for (const PortSettings& device : mirror.devices) {
            if (device.kind == DeviceKind::vdev) check_vdev(device);
        }
    }
    if (port_nodes_.empty()) port_nodes_.insert(0);
    try {
        plan_ = plan_cores(settings_.cores, settings_.suricata.workers(), settings_.is_inline(), topology_,
                           port_nodes_);
        check_hugepages();
        check_rings();
        check_placement();
        check_isolation();
        check_power();
    } catch (const InputError& error) {
        fail("cores", error.what(), edit(settings_.path, "correct [cores]"));
    }
    if (settings_.suricata.launch) check_suricata();
    if (host_.is_this_one()) check_as_a_start_would();

    std::ranges::stable_sort(findings_, std::greater(), &Finding::stops_start);
    Json findings = Json::array();
    for (const Finding& finding : findings_) {
        findings.push_back({{"level", finding.stops_start ? "error" : "warning"},
                            {"check", finding.check},
                            {"problem", finding.problem},
                            {"remedy", finding.remedy}});
    }
    return {{"state", findings_.empty()               ? "ok"
                      : findings_.front().stops_start ? "failed"
                                                      : "degraded"},
            {"findings", findings}};
}

}  // namespace idslb
