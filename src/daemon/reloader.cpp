#include "daemon/reloader.hpp"

#include <numeric>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "config/changes.hpp"
#include "daemon/appliance.hpp"

namespace idslb {

void publish_settings(const Settings& settings, const CorePlan& plan, Datapath& datapath) {
    const auto shares_with_control = [&plan](const std::vector<unsigned>& cpus) {
        return std::ranges::find_first_of(cpus, plan.control) != cpus.end();
    };
    const bool dedicated = plan.workers_have_own_cpus && settings.suricata.workers() <= plan.workers.size() &&
                           std::ranges::none_of(plan.workers, shares_with_control);
    Snapshot snapshot = datapath.snapshot();
    snapshot.mode = settings.mode;
    snapshot.failure = settings.failure;
    snapshot.timeouts = settings.flows.timeouts;
    snapshot.freeze_timeout =
        datapath.queue_map().replay
            ? 0
            : settings.failure.freeze_timeout.value_or(dedicated ? 50 * millisecond : second);
    datapath.publish(std::move(snapshot));
}

void Reloader::reload(ControlServer::Reply reply) {
    if (waiting_.size() == 64) return reply(ControlServer::failure("too many reloads are waiting"));
    waiting_.push_back(reply);
    if (!loading_.valid()) start();
}

void Reloader::start() {
    serving_ = std::exchange(waiting_, {});
    loading_ = std::async(std::launch::async,
                          [running = appliance_.settings, cores = appliance_.datapath.rx_count()] {
                              Loaded loaded{load_settings(running.path), {}, {}};
                              loaded.kept = keep_fixed_settings(running, loaded.settings);
                              if (running.suricata.launch)
                                  SuricataProcess::check_installed(loaded.settings.suricata);
                              loaded.rules = RuleManager::compile(loaded.settings, cores);
                              return loaded;
                          });
    checking_ = appliance_.loop.every(10 * millisecond, [this] {
        if (loading_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) finish();
    });
}

void Reloader::finish() {
    checking_.reset();
    const auto answer = [serving = std::exchange(serving_, {})](const Json& document) {
        for (const ControlServer::Reply& reply : serving) reply(document);
    };
    try {
        Loaded loaded = loading_.get();
        Replacement replacement;
        const Json result = apply(loaded, replacement);
        appliance_.rules.replace(std::move(loaded.rules), [this, replacement, answer, result] {
            replace_workers(replacement, result, answer);
        });
    } catch (const std::exception& error) {
        const std::string message = fmt::format("{}. Nothing was changed", error.what());
        log::warning("reload: {}", message);
        answer(ControlServer::failure(message, dynamic_cast<const InputError*>(&error) != nullptr));
    }
    if (!waiting_.empty()) start();
}

void Reloader::replace_workers(const Replacement& replacement, const Json& result,
                               const RollingRestart::Answer& answer) {
    if (replacement.instances == 0) return answer(result);
    const auto conclude = [result, answer](const Json& outcome) {
        answer(outcome.contains("error")
                   ? ControlServer::failure(fmt::format(
                         "the config is in force, but {}. Mend that, and run: idslbctl restart-workers",
                         outcome["error"].get<std::string>()))
                   : result);
    };
    std::vector<unsigned> instances(replacement.instances);
    std::iota(instances.begin(), instances.end(), 0);
    try {
        appliance_.rolling_restart.restart(instances, replacement.drain, RollingRestart::Done::when_replaced,
                                           conclude);
    } catch (const std::exception& error) {
        conclude(ControlServer::failure(error));
    }
}

Json Reloader::apply(Loaded& loaded, Replacement& replacement) {
    const Settings& running = appliance_.settings;
    Settings& next = loaded.settings;
    std::vector<std::string> warnings = next.warnings;
    const bool changes_mode = next.mode != running.mode;
    if ((changes_mode || next.suricata.threads != running.suricata.threads) &&
        appliance_.rolling_restart.is_starting())
        throw std::runtime_error("mode and threads cannot change while workers are being restarted");
    if (next.record != running.record || next.mirrors != running.mirrors) {
        appliance_.pending_replies.clear();  // they wait for the old recorder
        appliance_.datapath.change_copies(running, next);
    }
    if (next.suricata.threads != running.suricata.threads &&
        !appliance_.registry.set_threads(next.suricata.threads)) {
        next.suricata.threads = running.suricata.threads;
        loaded.kept.emplace_back("suricata.threads");
    }
    if (running.suricata.launch && (changes_mode || next.suricata.threads != running.suricata.threads)) {
        // A process in the old mode would go on letting attacks through, so connections move at once if they
        // can.
        const bool moves_at_once =
            changes_mode && (next.mode != Mode::ips || next.failure.existing == ExistingConnections::inspect);
        replacement = {std::min(next.suricata.instances, running.suricata.instances),
                       moves_at_once ? 0 : RollingRestart::default_drain};
    } else if (changes_mode) {
        warnings.emplace_back("workers learn the mode when they attach, so restart them");
    }

    const unsigned instances = std::exchange(next.suricata.instances, running.suricata.instances);
    appliance_.settings = std::move(next);
    if (instances != appliance_.settings.suricata.instances && appliance_.rolling_restart.is_busy()) {
        warnings.emplace_back(
            "suricata.instances was left as it was, because workers are starting or draining. Reload again "
            "afterwards");
    } else if (!resize(instances)) {
        loaded.kept.emplace_back("suricata.instances");
    }
    for (const std::string& warning : warnings) log::warning("{}", warning);
    warnings.insert(warnings.end(), loaded.rules.warnings.begin(), loaded.rules.warnings.end());

    publish_settings(appliance_.settings, appliance_.plan, appliance_.datapath);
    log::info("reloaded {}", appliance_.settings.path);
    if (!loaded.kept.empty())
        log::warning("left as they were, because they need a restart: {}", join(loaded.kept, ", "));
    return {{"rules", appliance_.settings.rules.size()},
            {"instances", appliance_.settings.suricata.instances},
            {"needs_restart", loaded.kept},
            {"warnings", warnings}};
}

// Slots for one more instance stay spare, for restart-workers.
bool Reloader::resize(unsigned instances) {
    const unsigned before = appliance_.settings.suricata.instances;
    if (instances == before) return true;
    if (instances >= before + appliance_.registry.slot_table().spare_instances()) return false;
    for (unsigned removed = instances; removed < before; ++removed) {
        if (const WorkerRegistry::Process* process = appliance_.registry.find(removed))
            appliance_.rolling_restart.drain(*process);
    }
    appliance_.registry.resize(instances);
    appliance_.settings.suricata.instances = instances;
    appliance_.supervisor.resize(instances);
    return true;
}

}  // namespace idslb
