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

// Instances run the same release but during an upgrade, so the first speaks for all.
std::string problem_with_release(const WorkerRegistry& registry, const SuricataSettings& suricata) {
    if (suricata.fast_lane) return "";
    for (const WorkerRegistry::Process& process : registry.processes()) {
        const LaneFacts& facts = process.lane_facts;
        if (facts.unreviewed_release.empty() || !takes_packets(process)) continue;
        return fmt::format(
            "the plugin was not compared with Suricata {}, so the fast lane is off. These are unreviewed: "
            "{}. "
            "Install a release that it was compared with, or accept this one by setting suricata.fast_lane",
            facts.unreviewed_release, facts.unreviewed_features);
    }
    return "";
}

bool is_seen_frozen(const WorkerRegistry::Process& process, std::span<const SlotStats> seen) {
    for (size_t thread = 0; thread < process.threads.size(); ++thread) {
        if (process.seen_state(thread, seen) == WorkerState::frozen) return true;
    }
    return false;
}

}  // namespace

std::vector<HealthFacts::Problem> find_worker_problems(const WorkerManager& workers, const Settings& settings,
                                                       std::span<const SlotStats> seen) {
    std::vector<HealthFacts::Problem> problems;
    const auto add = [&problems](Condition condition, std::string text) {
        if (!text.empty()) problems.push_back({condition, std::move(text)});
    };
    add(Condition::suricata_failing, workers.supervisor().start_problem());
    add(Condition::suricata_unreviewed, problem_with_release(workers.registry(), settings.suricata));
    for (const WorkerRegistry::Process& process : workers.registry().processes()) {
        if (is_seen_frozen(process, seen))
            add(Condition::worker_frozen,
                fmt::format("instance {} (process {}) is frozen: it gives no verdicts", process.instance,
                            process.pid));
        add(Condition::logs_failing, problem_with_outputs(process));
        add(Condition::rules_failed, problem_with_rules(process, settings.suricata));
        if (!takes_packets(process) || !process.is_ready()) continue;
        if (process.role == WorkerRole::current && process.rules_loaded == 0 &&
            settings.suricata.expects_rules())
            add(Condition::no_rules,
                fmt::format("instance {} has no rules, so it detects nothing. See {}", process.instance,
                            settings.suricata.console_of(process.instance)));
        if (process.mode != settings.mode)
            add(Condition::wrong_mode,
                fmt::format("{} still runs as {}, until it is restarted", subject_for(process),
                            mode_names.at(static_cast<size_t>(process.mode))));
    }
    return problems;
}

}  // namespace idslb
