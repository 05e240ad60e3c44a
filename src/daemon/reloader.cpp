#include "daemon/reloader.hpp"

#include <numeric>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "config/changes.hpp"
#include "daemon/appliance.hpp"
#include "dpdk/port_factory.hpp"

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
    snapshot.logs_events = !settings.event_log.empty();
    snapshot.timeouts = settings.flows.timeouts;
    snapshot.freeze_timeout =
        datapath.queue_map().replay
            ? 0
            : settings.failure.freeze_timeout.value_or(dedicated ? 50 * millisecond : second);
    datapath.publish(std::move(snapshot));
}

void Reloader::reload(ControlServer::Reply reply) {
    if (waiting_.size() == 64) return reply(ControlServer::failure("too many reloads are waiting"));
    waiting_.push_back(std::move(reply));
    if (!loaded_) start();
}

void Reloader::stop() {
    checking_.reset();
    if (has_changed_copies_ && working_.valid()) working_.wait();  // the copiers are about to be finished
}

void Reloader::start() {
    serving_ = std::exchange(waiting_, {});
    loaded_ = std::make_shared<Loaded>();
    const auto load = [loaded = loaded_, running = appliance_.settings, &datapath = appliance_.datapath] {
        Settings& next = loaded->settings;
        next = load_settings(running.path);
        loaded->kept = keep_fixed_settings(running, next);
        if (running.suricata.launch) SuricataProcess::check_installed(next.suricata);
        EventLog::check(next.event_log);
        loaded->yaml = YamlFacts::read(next);
        loaded->rules = RuleManager::compile(next, datapath.rx_count());
        if (next.record != running.record || next.mirrors != running.mirrors)
            loaded->copies = datapath.copies().entries_for(next);
    };
    run_aside(load, [this] { check_loaded(); });
}

// `next` follows on the control thread, unless `work` throws.
void Reloader::run_aside(Step work, Step next) {
    working_ = std::async(std::launch::async, std::move(work));
    checking_ = appliance_.loop.every(10 * millisecond, [this, next = std::move(next)] {
        if (working_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
        Reloader& reloader = *this;
        const Step step = next;  // the next line may destroy this closure
        checking_.reset();
        try {
            reloader.working_.get();
            step();
        } catch (const std::exception& error) {
            reloader.fail(error);
        }
    });
}

void Reloader::refuse_during_restart() const {
    const Settings& running = appliance_.settings;
    const Settings& next = loaded_->settings;
    if ((next.mode != running.mode || next.suricata.threads != running.suricata.threads) &&
        appliance_.rolling_restart.is_starting())
        throw std::runtime_error("mode and threads cannot change while workers are being restarted");
}

void Reloader::check_loaded() {
    refuse_during_restart();
    if (!loaded_->copies) return finish();
    has_changed_copies_ = true;
    claim_devices(loaded_->settings, appliance_.folder);
    change_copies(std::move(*loaded_->copies), loaded_->settings, [this] { finish(); });
}

void Reloader::change_copies(std::vector<Copies::Entry> entries, const Settings& settings, Step next) {
    Datapath& datapath = appliance_.datapath;
    appliance_.pending_replies.clear();  // they wait for the old recorder
    run_aside(
        datapath.copies().replace(std::move(entries), settings, [&datapath] { datapath.follow_copies(); }),
        std::move(next));
}

RollingRestart::Answer Reloader::take_clients() {
    auto answer = [serving = std::exchange(serving_, {})](const Json& document) {
        for (const ControlServer::Reply& reply : serving) reply(document);
    };
    loaded_.reset();
    has_changed_copies_ = false;
    if (!waiting_.empty()) start();
    return answer;
}

void Reloader::finish() {
    refuse_during_restart();
    appliance_.rules.require_ids_for(loaded_->rules);
    Replacement replacement;
    const Json result = apply(*loaded_, replacement);
    RuleSet rules = std::move(loaded_->rules);
    appliance_.rules.replace(std::move(rules), [this, replacement, answer = take_clients(), result] {
        replace_workers(replacement, result, answer);
    });
}

void Reloader::fail(const std::exception& error) {
    const bool is_undoing = has_changed_copies_ && !loaded_->copies;
    const std::string message = fmt::format(
        "{}. {}", error.what(),
        is_undoing ? "The earlier recorder or mirrors did not start again" : "Nothing was changed");
    log::warning("reload: {}", message);
    const Json failure = ControlServer::failure(message, dynamic_cast<const InputError*>(&error) != nullptr);
    Datapath& datapath = appliance_.datapath;
    datapath.copies().drop_unstarted([&datapath] { datapath.follow_copies(); });
    if (!has_changed_copies_ || is_undoing) return take_clients()(failure);
    loaded_->copies.reset();
    const auto entries = std::make_shared<std::vector<Copies::Entry>>();
    run_aside([entries, &datapath,
               running = appliance_.settings] { *entries = datapath.copies().entries_for(running); },
              [this, entries, failure] {
                  change_copies(std::move(*entries), appliance_.settings,
                                [this, failure] { take_clients()(failure); });
              });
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
    if (next.suricata.threads != running.suricata.threads &&
        !appliance_.registry.set_threads(next.suricata.threads)) {
        next.suricata.threads = running.suricata.threads;
        loaded.kept.emplace_back("suricata.threads");
    }
    if (running.suricata.launch && (changes_mode || next.suricata.threads != running.suricata.threads)) {
        // A process in the old mode would go on letting attacks through, so connections move at once.
        replacement = {std::min(next.suricata.instances, running.suricata.instances),
                       changes_mode ? 0 : RollingRestart::default_drain};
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
    appliance_.yaml.follow(loaded.yaml);
    if (loaded.yaml && !loaded.yaml->warning.empty()) warnings.push_back(loaded.yaml->warning);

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
