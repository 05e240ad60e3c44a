#include "cli/doctor/doctor.hpp"

#include <fmt/core.h>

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

Json Doctor::examine() {
    for (const PortSettings& port : settings_.ports) check_port(port);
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
