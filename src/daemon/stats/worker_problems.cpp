#include "daemon/stats/worker_problems.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace idslb {
namespace {

std::string subject_for(const WorkerRegistry::Process& process) {
    return process.role == WorkerRole::draining
               ? fmt::format("the draining process {} of instance {}", process.pid, process.instance)
               : fmt::format("instance {}", process.instance);
}

bool takes_packets(const WorkerRegistry::Process& process) {
    return process.role != WorkerRole::successor && !process.dismissed;
}

}  // namespace

std::string problem_with_outputs(const WorkerRegistry::Process& process) {
    constexpr size_t most_named = 8;
    if (process.failing_outputs.empty() || !takes_packets(process)) return "";
    std::vector<std::string> failures;
    for (const std::string_view line : split(trim(process.failing_outputs), '\n'))
        failures.push_back(printable(line));
    if (const size_t count = failures.size(); count > most_named) {
        failures.resize(most_named);
        failures.push_back(fmt::format("has {} more outputs that fail", count - most_named));
    }
    return subject_for(process) + " " + join(failures, "; it ");
}

std::string problem_with_rules(const WorkerRegistry::Process& process, const SuricataSettings& suricata) {
    if (!takes_packets(process)) return "";
    std::string what;
    if (process.keeps_old_rules) {
        what = "could not reload, and keeps its old rules";
    } else if (!process.newly_failed_rules.empty()) {
        what = "has rules that newly failed to load, and are not in force: " +
               printable(process.newly_failed_rules);
    } else {
        return "";
    }
    return fmt::format("{} {}. Mend what {} names, and run: idslbctl reload-rules", subject_for(process),
                       what, suricata.console_of(process.instance));
}

}  // namespace idslb
