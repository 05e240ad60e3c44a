#include "daemon/run.hpp"

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "api/protocol.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "daemon/commands/commands.hpp"
#include "daemon/stats/exporters.hpp"
#include "daemon/stats/status.hpp"
#include "daemon/suricata/dataset_journals.hpp"
#include "daemon/systemd.hpp"
#include "dpdk/eal.hpp"
#include "dpdk/early_bridge.hpp"
#include "dpdk/hugepages.hpp"
#include "dpdk/port_factory.hpp"
#include "dpdk/replay_port.hpp"

namespace idslb {
namespace {

constexpr Nanoseconds completion_time = 2 * second;
constexpr Nanoseconds flush_time = 90 * second;
constexpr uint32_t replay_flows = 1 << 18;

void refuse_same_file(const std::string& output, const std::string& input) {
    if (would_overwrite(output, input)) throw InputError(output + " is an input too. Write to another file");
}

void warn_of_shared_logs(const SuricataSettings& suricata, const RuntimeFolder& folder) {
    std::error_code unreadable;  // starting Suricata will say so
    const std::string path = std::filesystem::weakly_canonical(suricata.logs_of(0), unreadable);
    if (const auto other = unreadable ? std::nullopt : folder.claim(path))
        log::warning("the appliance \"{}\" logs to {} too, so the logs will mix. Set suricata.log_dir",
                     *other, suricata.log_dir);
}

// The file stands in for all ports, and one thread serves it whatever [cores] says: the config of
// a large sensor then replays on any machine.
void adapt_to_replay(Settings& settings, const RunOptions& options) {
    PortSettings file;
    file.name = "file";
    file.kind = DeviceKind::vdev;
    file.device = options.read;
    file.peer = 0;
    settings.ports = {file};
    settings.links.resize(1);
    settings.cores = {};
    settings.dpdk = {};
    settings.metrics = {};
    settings.failure.bypass_switch = {};
    if (settings.flows.capacity == FlowSettings().capacity) settings.flows.capacity = replay_flows;
    if (!options.write.empty() && !settings.is_inline())
        log::warning("mode ids forwards nothing, so {} will hold no packets", options.write);
}

EalOptions eal_options(const Settings& settings, const CorePlan& plan, const RuntimeFolder& folder) {
    EalOptions options{
        folder.eal_prefix(), plan.control, {}, pci_devices_of(settings), settings.dpdk.eal_args};
    for (const ThreadPlan& thread : plan.threads) options.thread_cpus.push_back(thread.cpu);
    return options;
}

// A worker killed while it attached may have died holding one of EAL's shared locks. Nothing needs
// those while packets flow, but freeing memory does. A reload can be stuck on a file. So the clean-up gets a
// deadline.
class TeardownDeadline : Pinned {
public:
    explicit TeardownDeadline(std::string eal_prefix) : eal_prefix_(std::move(eal_prefix)) {}
    ~TeardownDeadline() {
        std::thread([prefix = eal_prefix_, failed = std::uncaught_exceptions() != 0] {
            sleep_for(10 * second);
            log::warning("the clean-up is stuck; exiting without it");
            remove_eal_files(prefix);
            _exit(failed ? 1 : 0);
        }).detach();
    }

private:
    std::string eal_prefix_;
};

class Run : Pinned {
public:
    Run(Settings& settings, const RunOptions& options) : settings_(settings), options_(options) {}
    void start();

private:
    void serve(Appliance& appliance, ReplayPort* file);
    void replay(Appliance& appliance, const ReplayPort& file);
    void forward(Appliance& appliance);
    void stop(Appliance& appliance, bool replaying);
    void finish_packets(Appliance& appliance, bool replaying);
    void end_workers(Appliance& appliance, bool replaying);
    // A second signal cuts the waiting short.
    bool is_impatient(bool replaying) const { return stop_requests_ >= (replaying ? 1 : 2); }

    Settings& settings_;
    const RunOptions& options_;
    EventLoop loop_;
    unsigned stop_requests_ = 0;
    bool reload_requested_ = false;
    std::array<EventLoop::Subscription, 3> signals_{
        loop_.on_signal(SIGINT, [this] { ++stop_requests_; }),
        loop_.on_signal(SIGTERM, [this] { ++stop_requests_; }),
        loop_.on_signal(SIGHUP, [this] { reload_requested_ = true; })};
};

void Run::start() {
    const bool replaying = !options_.read.empty();
    std::optional<CaptureReader> input;
    if (replaying) input.emplace(options_.read);
    if (settings_.suricata.launch && (replaying || !settings_.forwards_without_workers()))
        SuricataProcess::check_installed(settings_.suricata);
    const CorePlan plan = plan_cores(settings_.cores, settings_.suricata.workers(), settings_.is_inline(),
                                     Topology::of_this_host(), nodes_of_ports(settings_));
    const RuntimeFolder folder(settings_.name, replaying && settings_.suricata.launch);
    if (settings_.suricata.launch) warn_of_shared_logs(settings_.suricata, folder);
    EventLog::check(settings_.event_log);
    Fd metrics_listener = Exporters::listen(settings_.metrics);
    BypassSwitch bypass_switch(settings_.failure.bypass_switch);

    // They end in the opposite order: a port holds mbufs until it closes.
    std::optional<Eal> eal;
    Datapath::Pools pools;
    Datapath::Ports ports;
    std::optional<EarlyBridge> bridge;
    const StoredOrders orders = replaying ? StoredOrders() : read_order_file(settings_.order_file());
    if (!replaying && EarlyBridge::suits(settings_) &&
        std::ranges::count(orders.orders, Action::block, &Order::action) == 0) {
        ports = open_ports(settings_, folder);
        bridge.emplace(settings_, plan, ports);
    }
    eal.emplace(eal_options(settings_, plan, folder));
    RuleSet compiled = RuleManager::compile(settings_, static_cast<unsigned>(plan.rx_count()));

    ReplayPort* file = nullptr;
    if (input) {
        auto output = options_.write.empty() ? std::nullopt : std::optional<CaptureWriter>(options_.write);
        ports.push_back(std::make_unique<ReplayPort>(std::move(*input), std::move(output)));
        file = static_cast<ReplayPort*>(ports.back().get());
    } else if (!bridge) {
        ports = open_ports(settings_, folder);
    }
    Datapath datapath(settings_, plan, pools, ports, replaying, folder.path());
    Eal::seal_memory(datapath.heap_reserve());

    publish_settings(settings_, plan, datapath);
    std::optional<ControlServer> server;  // outlives the commands that are still to reply
    FlowScanner scanner(loop_, datapath);
    RuleManager rules(loop_, datapath, scanner, settings_, std::move(compiled), orders);
    const DatasetJournals journals(folder.path());
    Appliance appliance{settings_, plan, folder, loop_, datapath, scanner, rules, bypass_switch};
    const TeardownDeadline deadline(folder.eal_prefix());
    appliance.registry.on_ready = [&appliance](unsigned instance) {
        // The yaml may have been mended since the start.
        if (!appliance.supervisor.start_problem().empty()) appliance.yaml.read_again();
        appliance.supervisor.note_ready(instance);
    };
    appliance.registry.on_cut_off = [&appliance](pid_t pid) { appliance.supervisor.signal(pid, SIGKILL); };
    rules.on_run_out = [&appliance](const Order& order) { appliance.event_log.note_run_out(order); };
    appliance.yaml.read_again();
    server.emplace(loop_, control_socket_path(folder.name()), settings_.control_group,
                   [&appliance](const Json& request, const ControlServer::Reply& reply) {
                       run_command(appliance, request, reply);
                   });
    const Exporters exporters(loop_, std::move(metrics_listener),
                              [&appliance] { return make_status(appliance); });
    if (bridge) {
        const std::vector<RelayCounts>& counts = bridge->stop();
        for (size_t port = 0; port < counts.size(); ++port)
            datapath.count_early_frames(static_cast<uint8_t>(port), counts[port]);
    }
    serve(appliance, file);
}

void Run::serve(Appliance& appliance, ReplayPort* file) {
    const auto reviewing = loop_.every(100 * millisecond, [&appliance] {
        const Stats stats = appliance.datapath.read();
        appliance.health.review(stats);
        appliance.recent_stats.note(stats);
        appliance.port_losses.hand_out(stats);
    });
    if (!settings_.suricata.launch)
        log::info("waiting for {} instances to attach", settings_.suricata.instances);
    try {
        if (file != nullptr) {
            replay(appliance, *file);
        } else {
            forward(appliance);
        }
    } catch (const std::exception&) {
        stop(appliance, false);  // the other instances still have logs to flush
        throw;
    }
    stop(appliance, file != nullptr && stop_requests_ == 0);
    if (file == nullptr) return;
    appliance.datapath.halt();
    file->finish();
    if (!appliance.supervisor.all_exited() || !appliance.supervisor.all_exited_cleanly())
        throw std::runtime_error("Suricata did not finish its logs");
}

void Run::forward(Appliance& appliance) {
    if (settings_.failure.adopt_window != 0) {
        Snapshot snapshot = appliance.datapath.snapshot();
        snapshot.adopt_until = monotonic_time() + settings_.failure.adopt_window;
        appliance.datapath.publish(std::move(snapshot));
    }
    appliance.datapath.accept_packets(true);
    // Under worker_down = "drop", the wire carries nothing until the workers are there.
    const auto release_switch = [&] {
        if (settings_.failure.pass_when_down || appliance.registry.all_ready())
            appliance.bypass_switch.release();
    };
    release_switch();
    const auto releasing = loop_.every(50 * millisecond, release_switch);
    log::info("{} is running as {} on {} ports", settings_.name,
              mode_names.at(static_cast<size_t>(settings_.mode)), settings_.ports.size());

    const auto probing = loop_.every(second, [&appliance] { appliance.registry.probe(); });
    // A read of the stats returns only once every packet thread has come round its loop.
    const Systemd systemd(loop_, [&appliance] { appliance.datapath.read(); });
    systemd.notify("READY=1");
    while (stop_requests_ == 0) {
        loop_.run_until([this] { return stop_requests_ != 0 || reload_requested_; });
        if (!std::exchange(reload_requested_, false)) continue;
        appliance.event_log.note_command({{"command", "reload"}}, "SIGHUP", std::nullopt);
        appliance.reloader.reload({});
    }
    systemd.notify("STOPPING=1");
}

void Run::replay(Appliance& appliance, const ReplayPort& file) {
    loop_.run_until([&] { return stop_requests_ != 0 || appliance.registry.all_ready(); });
    if (stop_requests_ != 0) return;
    appliance.datapath.accept_packets(true);
    loop_.run_until([&] { return stop_requests_ != 0 || file.at_end() || !appliance.registry.all_ready(); },
                    UINT64_MAX, 2 * millisecond);
    if (appliance.registry.all_ready()) return;
    appliance.datapath.accept_packets(false);
    loop_.run_until([] { return false; }, second);  // if it was ours, the supervisor will say how it ended
    throw std::runtime_error("a worker left in the middle of the replay");
}

void Run::stop(Appliance& appliance, bool replaying) {
    appliance.stopping = true;
    appliance.bypass_switch.engage();
    appliance.supervisor.expect_exits();
    appliance.rolling_restart.stop();
    appliance.reloader.stop();
    appliance.command_socket.serve_at("");
    appliance.background.stop();
    appliance.scanner.stop();

    // Suricata may take long to flush its logs. A wire that can do without it is not cut meanwhile.
    Json summary;
    if (settings_.forwards_without_workers() && !appliance.datapath.queue_map().replay) {
        const Json with_workers = make_status(appliance);
        end_workers(appliance, false);
        finish_packets(appliance, false);
        summary = make_status(appliance);
        for (const char* key : {"workers", "instances"}) summary[key] = with_workers.at(key);
    } else {
        finish_packets(appliance, replaying);
        summary = make_status(appliance);
        end_workers(appliance, replaying);
    }
    if (!options_.summary.empty() && !(std::ofstream(options_.summary) << to_text(summary) << std::flush))
        throw_errno("cannot write " + options_.summary);
}

void Run::finish_packets(Appliance& appliance, bool replaying) {
    appliance.ports_are_shut = true;
    appliance.datapath.accept_packets(false);
    if (appliance.datapath.offloader() != nullptr) appliance.datapath.offloader()->finish();
    const auto is_empty = [&appliance] { return appliance.datapath.read().in_flight == 0; };
    if (!loop_.run_until([&] { return is_impatient(replaying) || is_empty(); },
                         replaying ? UINT64_MAX : completion_time, millisecond) ||
        is_impatient(replaying)) {
        appliance.registry.give_up_on_all();
        loop_.run_until(is_empty, completion_time, millisecond);
    }
    appliance.datapath.read();  // by now the cores have handed over their last copies
    appliance.datapath.copies().finish();
    appliance.event_log.finish();
}

void Run::end_workers(Appliance& appliance, bool replaying) {
    appliance.registry.dismiss_all();
    appliance.supervisor.stop();
    const auto gone = [&] {
        return appliance.registry.processes().empty() && appliance.supervisor.all_exited();
    };
    loop_.run_until([&] { return is_impatient(replaying) || gone(); }, replaying ? UINT64_MAX : flush_time);
    if (!gone()) log::warning("not waiting any longer for workers to flush their logs");
}

}  // namespace

void run_appliance(Settings settings, const RunOptions& options) {
    for (const std::string& output : {options.write, options.summary}) {
        refuse_same_file(output, options.read);
        refuse_same_file(output, settings.path);
        const auto folder = std::filesystem::absolute(output.empty() ? "." : output).parent_path();
        if (!std::filesystem::is_directory(folder))
            throw InputError(fmt::format("cannot write {}: there is no folder {}", output, folder.string()));
    }
    if (!options.read.empty()) adapt_to_replay(settings, options);
    if (settings.ports.empty())
        throw InputError(settings.path + " has no [[port]]. Add one, or replay a capture with --read");
    if (!settings.balance.seed) settings.balance.seed = random_seed();
    std::signal(SIGPIPE, SIG_IGN);
    Run(settings, options).start();
}

}  // namespace idslb
