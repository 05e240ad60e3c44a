#include "daemon/appliance.hpp"

#include "api/commands.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "daemon/commands/config_commands.hpp"
#include "daemon/commands/drain_commands.hpp"
#include "daemon/commands/worker_commands.hpp"
#include "daemon/systemd.hpp"

namespace idslb {
namespace {

constexpr Nanoseconds completion_time = 2 * second;
constexpr Nanoseconds flush_time = 90 * second;

}  // namespace

Appliance::Appliance(const Setup& setup, RuleSet rules, const StoredOrders& orders,
                     const StoredVerdicts& verdicts)
    : loop_(setup.loop),
      signals_(setup.signals),
      settings_(setup.settings),
      plan_(setup.plan),
      folder_(setup.folder),
      datapath_(setup.datapath),
      publisher_(setup.publisher),
      bypass_switch_(setup.bypass_switch),
      kernel_wire_(setup.wire),
      scanner_(loop_, FlowScanner::tables_of(datapath_)),
      verdicts_(loop_, settings_, datapath_, publisher_, verdicts),
      rules_(loop_, datapath_, publisher_, scanner_, verdicts_, settings_, std::move(rules), orders) {
    rules_.on_run_out = [&log = event_log_](const Order& order) { log.note_run_out(order); };
    workers_.on_config_read = [&yaml = yaml_] { yaml.read_again(); };
    health_.watch(Condition::drained, drain_);
    health_.watch(Condition::log_disk_full, log_disk_);
    health_.watch(Condition::upgrade_broken, upgrades_);
    health_.watch(Condition::bypass_switch_failed, bypass_switch_);
    health_.watch(Condition::verdicts_unsaved, verdicts_);
    health_.watch(Condition::event_log_failing, event_log_);
    health_.watch(Condition::config_refused, reloader_.state().refused());
    health_.watch(Condition::restart_needed, reloader_.state().awaiting_restart());
    health_.watch(Condition::wire_unprotected, wire_);
    add_commands();
}

WorkerContext Appliance::worker_context() {
    return {.settings = settings_,
            .path = slots_,
            .launch = SuricataProcess::launcher(loop_, settings_, folder_, tenants_),
            .now = monotonic_time,
            .runtime_folder = folder_.path(),
            // A wire goes on whatever happens, but a file's results are whole or worthless.
            .replaces_lost_workers = datapath_.queue_map().is_on_a_wire};
}

void Appliance::add_commands() {
    add_worker_commands(commands_, settings_, workers_);
    add_drain_commands(commands_, settings_, rules_, drain_);
    add_config_commands(commands_, settings_, workers_, command_jobs_);
    commands_.add("status", [this](const Json&, const Reply& reply) { reply(status()); });
    commands_.add("health", [this](const Json&, const Reply& reply) {
        reply(health_.review(datapath_.read()).describe());
    });
    commands_.add("reload", [this](const Json&, const Reply& reply) { reloader_.reload(reply); });
    commands_.add("change-tenants", [this](const Json& request, const Reply& reply) {
        command_socket_.change_tenants(TenantBook::request_of(request.at("operand").get<std::string>()),
                                       reply);
    });
    // It is there only for its line in the event log.
    commands_.add("note-suricatasc", [](const Json&, const Reply& reply) { reply(Json::object()); });
}

void Appliance::run_command(const Json& request, const ControlServer::Reply& reply) {
    // No answer may show ready workers while the kernel still leads traffic past them.
    wire_.take_over_if_due();
    // A change that has been answered must outlast a crash in the kernel too.
    const CommandInfo* command = find_command(request.at("command").get<std::string>());
    ControlServer::Reply delayed = reply;
    if (command != nullptr && command->effect == CommandInfo::changes)
        delayed.delay = [this](std::function<void()> send) { wire_.when_current(std::move(send)); };
    commands_.run(request, delayed);
}

Json Appliance::status() {
    const Stats stats = datapath_.read();
    Json status = make_status({settings_, plan_, datapath_, workers_, rules_, event_log_, recent_stats_,
                               headroom_, started_, trace_.is_running()},
                              stats, health_.review(stats));
    status["wire"] = wire_.describe();
    return status;
}

void Appliance::take_readings() {
    const Stats stats = datapath_.read();
    health_.review(stats);
    recent_stats_.note(stats);
    headroom_.note(stats);
    port_losses_.hand_out(stats);
}

void Appliance::refuse_changes() {
    commands_.refuse_changes();
    command_socket_.close_for_good();
}

// Each also does what it would do to Suricata.
void Appliance::follow_signals() {
    if (std::exchange(signals_.wants_reload, false)) {
        event_log_.note_command({{"command", "reload"}}, "SIGHUP", std::nullopt);
        workers_.reopen_logs();
        reloader_.reload({});
    }
    if (std::exchange(signals_.wants_rules, false)) {
        event_log_.note_command({{"command", "reload-rules"}}, "SIGUSR2", std::nullopt);
        workers_.reload_rules_soon();
    }
}

void Appliance::forward() {
    yaml_.read_again();
    publisher_.start_adopting();
    datapath_.accept_packets(true);
    wire_.start();
    // Under worker_down = "drop", the wire carries nothing until the workers are there.
    const auto release_switch = [this] {
        if (settings_.failure.pass_when_down || workers_.registry().all_ready()) bypass_switch_.release();
    };
    release_switch();
    const auto releasing = loop_.every(50 * millisecond, release_switch);
    log::info("{} is running as {} on {} ports", settings_.name,
              mode_names.at(static_cast<size_t>(settings_.mode)), settings_.ports.size());

    // A read of the stats returns only once every packet thread has come round its loop.
    const Systemd systemd(loop_, [this] { datapath_.read(); });
    systemd.notify("READY=1");
    while (signals_.stops == 0) {
        loop_.run_until(
            [this] { return signals_.stops != 0 || signals_.wants_reload || signals_.wants_rules; });
        follow_signals();
    }
    systemd.notify("STOPPING=1");
    refuse_changes();
    const auto is_stored = std::make_shared<bool>();
    rules_.note_clean_stop([is_stored] { *is_stored = true; });
    if (!*is_stored) loop_.run_until([&] { return *is_stored; }, completion_time, millisecond);
}

void Appliance::replay(const std::function<bool()>& is_at_end) {
    refuse_changes();
    // Reading the yaml takes a run of Suricata, and only these two have a use for it.
    if (!settings_.event_log.empty() || settings_.suricata.instances > 1) yaml_.read_again();
    const WorkerRegistry& registry = workers_.registry();
    loop_.run_until([&] { return signals_.stops != 0 || registry.all_ready(); });
    if (signals_.stops != 0) return;
    datapath_.accept_packets(true);
    loop_.run_until([&] { return signals_.stops != 0 || is_at_end() || !registry.all_ready(); }, UINT64_MAX,
                    2 * millisecond);
    if (registry.all_ready()) return;
    datapath_.accept_packets(false);
    loop_.run_until([] { return false; }, second);  // if it was ours, the supervisor will say how it ended
    throw std::runtime_error("a worker left in the middle of the replay");
}

Json Appliance::stop(Stop manner) {
    health_.note_stopping();
    wire_.note_stopping();
    bypass_switch_.engage();
    refuse_changes();
    workers_.expect_exits();
    reloader_.stop();
    command_jobs_.cancel();
    scanner_.stop();

    if (!settings_.forwards_without_workers() || !datapath_.queue_map().is_on_a_wire) {
        finish_packets(manner);
        Json summary = status();
        end_workers(manner);
        return summary;
    }
    // Suricata may take long to flush its logs. A wire that can do without it is not cut meanwhile.
    const Json with_workers = status();
    end_workers(manner);
    wire_.hand_back();
    finish_packets(manner);
    Json summary = status();
    for (const char* key : {"workers", "instances"}) summary[key] = with_workers.at(key);
    return summary;
}

// A signal cuts the waiting short, but for the one that asked for the stop.
bool Appliance::is_impatient(Stop manner) const {
    return signals_.stops >= (manner == Stop::complete ? 1 : 2);
}

void Appliance::finish_packets(Stop manner) {
    health_.note_ports_shut();
    datapath_.accept_packets(false);
    if (datapath_.offloader() != nullptr) datapath_.offloader()->finish();
    const auto is_empty = [this] { return datapath_.read().in_flight == 0; };
    const Nanoseconds patience = manner == Stop::complete ? UINT64_MAX : completion_time;
    const bool was_in_time =
        loop_.run_until([&] { return is_impatient(manner) || is_empty(); }, patience, millisecond);
    if (!was_in_time || is_impatient(manner)) {
        workers_.give_up_on_all();
        loop_.run_until(is_empty, completion_time, millisecond);
    }
    datapath_.read();  // by now the cores have handed over their last copies
    datapath_.copies().finish();
    event_log_.finish();
    const auto is_stored = std::make_shared<bool>();
    verdicts_.when_settled([is_stored] { *is_stored = true; });
    if (!*is_stored) loop_.run_until([&] { return *is_stored; }, completion_time, millisecond);
}

void Appliance::end_workers(Stop manner) {
    workers_.dismiss_all();
    const Nanoseconds patience = manner == Stop::complete ? UINT64_MAX : flush_time;
    loop_.run_until([&] { return is_impatient(manner) || workers_.are_all_gone(); }, patience);
    if (!workers_.are_all_gone()) log::warning("not waiting any longer for workers to flush their logs");
}

}  // namespace idslb
