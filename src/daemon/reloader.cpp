#include "daemon/reloader.hpp"

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "config/changes.hpp"
#include "daemon/config_check.hpp"
#include "daemon/event_log.hpp"
#include "daemon/suricata/suricata_process.hpp"
#include "dpdk/port_factory.hpp"
#include "rules/own_networks.hpp"

namespace idslb {
namespace {

std::optional<std::string> refusal_by_start(const Settings& settings) {
    try {
        check_for_start(settings);
        return std::nullopt;
    } catch (const InputError& error) {
        return error.what();
    }
}

}  // namespace

void Reloader::note_start(const ConfigFile& config, ListReader lists) {
    state_.note_start(config, lists);
    const auto text = config.refusal.empty() ? std::optional(config.text) : std::nullopt;
    if (const auto warning = keep_last_good(parts_.settings.path, text, lists)) log::warning("{}", *warning);
    if (lists.block_lists().empty()) return;
    // The wire does not wait for Suricata to read its yaml.
    const auto warn = [settings = parts_.settings, read = std::make_shared<ListReader>(std::move(lists))] {
        for (const std::string& warning : warnings_of_home_net(settings, *read)) log::warning("{}", warning);
    };
    background_.run(warn, [] {}, [](const std::exception& error) { log::warning("{}", error.what()); });
}

void Reloader::reload(ControlServer::Reply reply) {
    if (waiting_.size() == 64) return reply(ControlServer::failure("too many reloads are waiting"));
    waiting_.push_back(std::move(reply));
    if (!loaded_) start();
}

void Reloader::stop() {
    if (has_changed_copies_) background_.wait();  // the copiers are about to be finished
    background_.cancel();
}

void Reloader::start() {
    serving_ = std::exchange(waiting_, {});
    loaded_ = std::make_shared<Loaded>();
    const auto load = [loaded = loaded_, running = parts_.settings, &datapath = parts_.datapath] {
        Settings& next = loaded->settings;
        ConfigFile file = ConfigFile::read(running.path);
        next = file.settings;
        loaded->kept = keep_fixed_settings(running, next);
        if (running.suricata.launch) SuricataProcess::check_installed(next.suricata);
        EventLog::check(next.event_log);
        loaded->yaml = YamlFacts::read(next);
        ListReader& lists = loaded->lists.emplace(next);
        loaded->rules = RuleManager::compile(next, lists, datapath.rx_count());
        loaded->warnings = warnings_of_home_net(next, lists);
        // What waits for a restart has had no check yet, and a copy that cannot start is no good one.
        const auto refusal = loaded->kept.empty() ? std::nullopt : refusal_by_start(file.settings);
        if (refusal) loaded->warnings.push_back("a restart would refuse this config: " + *refusal);
        if (!refusal) loaded->text = std::move(file.text);
        if (next.record != running.record || next.mirrors != running.mirrors)
            loaded->copies = datapath.copies().entries_for(next);
    };
    run_aside(load, [this] { check_loaded(); });
}

// `next` follows on the control thread, unless `work` throws.
void Reloader::run_aside(Step work, Step next) {
    background_.run(std::move(work), std::move(next), [this](const std::exception& error) { fail(error); });
}

void Reloader::check_loaded() {
    parts_.workers.check_change(loaded_->settings);
    if (!loaded_->copies) return finish();
    has_changed_copies_ = true;
    claim_devices(loaded_->settings, parts_.folder);
    change_copies(std::move(*loaded_->copies), loaded_->settings, [this] { finish(); });
}

void Reloader::change_copies(std::vector<Copies::Entry> entries, const Settings& settings, Step next) {
    Datapath& datapath = parts_.datapath;
    run_aside(
        datapath.copies().replace(std::move(entries), settings, [&datapath] { datapath.follow_copies(); }),
        std::move(next));
}

Answer Reloader::take_clients() {
    auto answer = [serving = std::exchange(serving_, {})](const Json& document) {
        for (const ControlServer::Reply& reply : serving) reply(document);
    };
    loaded_.reset();
    has_changed_copies_ = false;
    if (!waiting_.empty()) start();
    return answer;
}

void Reloader::finish() {
    parts_.workers.check_change(loaded_->settings);
    parts_.rules.require_ids_for(loaded_->rules);
    const WorkerManager::Change change = parts_.workers.begin_change(loaded_->settings);
    const Json result = apply(*loaded_, change);
    RuleSet rules = std::move(loaded_->rules);
    const std::shared_ptr<Storing> storing = store_files();
    parts_.rules.replace(std::move(rules), [this, change, answer = take_clients(), result, storing] {
        replace_workers(change, result, [answer, storing](const Json& outcome) {
            storing->answer = [answer, outcome](const std::optional<std::string>& warning) {
                Json whole = outcome;
                if (warning && whole.contains("warnings")) whole["warnings"].push_back(*warning);
                answer(whole);
            };
            storing->answer_if_done();
        });
    });
}

// The disk holds up the answer, but neither the flows nor the workers.
std::shared_ptr<Reloader::Storing> Reloader::store_files() {
    auto storing = std::make_shared<Storing>();
    const auto store = [storing, loaded = loaded_, path = parts_.settings.path] {
        if (loaded->lists) storing->warning = keep_last_good(path, loaded->text, *loaded->lists);
    };
    const auto done = [storing] {
        if (storing->warning) log::warning("{}", *storing->warning);
        storing->is_done = true;
        storing->answer_if_done();
    };
    background_.run(store, done, [done](const std::exception&) { done(); });
    return storing;
}

void Reloader::fail(const std::exception& error) {
    const bool is_undoing = has_changed_copies_ && !loaded_->copies;
    const std::string message = fmt::format(
        "{}. {}", error.what(),
        is_undoing ? "The earlier recorder or mirrors did not start again" : "Nothing was changed");
    log::warning("reload: {}", message);
    state_.note_refused_reload(error.what());
    const Json failure = ControlServer::failure(message, dynamic_cast<const InputError*>(&error) != nullptr);
    Datapath& datapath = parts_.datapath;
    datapath.copies().drop_unstarted([&datapath] { datapath.follow_copies(); });
    if (!has_changed_copies_ || is_undoing) return take_clients()(failure);
    loaded_->copies.reset();
    const auto entries = std::make_shared<std::vector<Copies::Entry>>();
    run_aside([entries, &datapath,
               running = parts_.settings] { *entries = datapath.copies().entries_for(running); },
              [this, entries, failure] {
                  change_copies(std::move(*entries), parts_.settings,
                                [this, failure] { take_clients()(failure); });
              });
}

void Reloader::replace_workers(const WorkerManager::Change& change, const Json& result,
                               const Answer& answer) {
    parts_.workers.replace_outdated(change, [result, answer](const Json& outcome) {
        if (!outcome.contains("error")) return answer(result);
        answer(ControlServer::failure(
            fmt::format("the config is in force, but {}. Mend that, and run: idslbctl restart-workers",
                        outcome["error"].get<std::string>())));
    });
}

Json Reloader::apply(Loaded& loaded, const WorkerManager::Change& change) {
    Settings& settings = parts_.settings;
    settings = std::move(loaded.settings);
    parts_.workers.resize();
    parts_.publisher.follow_settings();

    std::vector<std::string> warnings = settings.warnings;
    warnings.insert(warnings.end(), change.warnings.begin(), change.warnings.end());
    warnings.insert(warnings.end(), loaded.warnings.begin(), loaded.warnings.end());
    for (const std::string& warning : warnings) log::warning("{}", warning);
    // The rule compiler and the yaml's follower log their own.
    warnings.insert(warnings.end(), loaded.rules.warnings.begin(), loaded.rules.warnings.end());
    parts_.yaml.follow(loaded.yaml);
    if (loaded.yaml && !loaded.yaml->warning.empty()) warnings.push_back(loaded.yaml->warning);

    log::info("reloaded {}", settings.path);
    loaded.kept.insert(loaded.kept.end(), change.kept.begin(), change.kept.end());
    state_.note_reload(loaded.kept);
    if (!loaded.kept.empty())
        log::warning("left as they were, because they need a restart: {}", join(loaded.kept, ", "));
    return {{"rules", settings.rules.size()},
            {"instances", settings.suricata.instances},
            {"needs_restart", loaded.kept},
            {"warnings", warnings}};
}

}  // namespace idslb
