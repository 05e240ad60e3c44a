#include "daemon/run.hpp"

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "api/protocol.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "daemon/appliance.hpp"
#include "daemon/stats/exporters.hpp"
#include "daemon/suricata/dataset_journals.hpp"
#include "daemon/wire/kernel_wire.hpp"
#include "dpdk/eal.hpp"
#include "dpdk/hugepages.hpp"
#include "dpdk/port_factory.hpp"
#include "dpdk/replay_port.hpp"

namespace idslb {
namespace {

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
    file.silent_after = 0;
    // The file could be of any port, so it follows them only where they agree.
    const auto has_same_checksums = [&](const PortSettings& port) {
        return port.checksums == settings.ports[0].checksums;
    };
    if (!settings.ports.empty() && std::ranges::all_of(settings.ports, has_same_checksums))
        file.checksums = settings.ports[0].checksums;
    settings.ports = {file};
    settings.links.resize(1);
    settings.cores = {};
    settings.dpdk = {};
    settings.metrics = {};
    settings.bypass.hardware = Hardware::off;
    settings.failure.bypass_switch = {};
    settings.failure.kernel_forwards = false;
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
    Run(ConfigFile& config, const RunOptions& options)
        : config_(config), settings_(config.settings), options_(options) {}
    void start();

private:
    void serve(Appliance& appliance, ReplayPort* file);
    void stop(Appliance& appliance, Appliance::Stop manner) const;

    const ConfigFile& config_;
    Settings& settings_;
    const RunOptions& options_;
    EventLoop loop_;
    Signals signals_;
    std::array<EventLoop::Subscription, 4> handlers_{
        loop_.on_signal(SIGINT, [this] { ++signals_.stops; }),
        loop_.on_signal(SIGTERM, [this] { ++signals_.stops; }),
        loop_.on_signal(SIGHUP, [this] { signals_.wants_reload = true; }),
        loop_.on_signal(SIGUSR2, [this] { signals_.wants_rules = true; })};
};

void Run::start() {
    const bool replaying = !options_.read.empty();
    std::optional<CaptureReader> input;
    if (replaying) input.emplace(options_.read);
    const RuntimeFolder folder(settings_.name, replaying && settings_.suricata.launch);
    const StoredOrders orders = replaying ? StoredOrders() : read_order_file(settings_.order_file());
    const StoredVerdicts verdicts =
        replaying ? StoredVerdicts() : read_verdict_file(settings_.verdict_file());
    // It comes first, so that the wire is as the config says if any later step fails.
    KernelWire wire(settings_);
    if (!replaying) wire.begin(folder, orders, verdicts);
    if (settings_.suricata.launch && (replaying || !settings_.forwards_without_workers()))
        SuricataProcess::check_installed(settings_.suricata);
    const CorePlan plan = plan_cores(settings_.cores, settings_.suricata.workers(), settings_.is_inline(),
                                     Topology::of_this_host(), nodes_of_ports(settings_));
    if (settings_.suricata.launch) warn_of_shared_logs(settings_.suricata, folder);
    EventLog::check(settings_.event_log);
    Fd metrics_listener = Exporters::listen(settings_.metrics);
    BypassSwitch bypass_switch(loop_, settings_.failure.bypass_switch);

    // They end in the opposite order: a port holds mbufs until it closes.
    std::optional<Eal> eal;
    Datapath::Pools pools;
    Datapath::Ports ports;
    const bool is_drained =
        settings_.is_inline() && std::ranges::count(orders.orders, Order::drain, &Order::kind) != 0;
    if (!replaying && verdicts.verdicts.empty() && KernelWire::suits_start(settings_, orders)) {
        ports = open_ports(settings_, folder);
        wire.forward_during_start(ports);
    }
    // With the kernel standing in, each second of waiting is one without inspection.
    const bool is_alone =
        folder.clear_up(!settings_.failure.kernel_forwards || !has_room_beside(folder.eal_prefix()));
    eal.emplace(eal_options(settings_, plan, folder));
    ListReader lists(settings_, replaying ? ListReader::OnError::refuse : ListReader::OnError::fall_back);
    RuleSet compiled = RuleManager::compile(settings_, lists, static_cast<unsigned>(plan.rx_count()));

    ReplayPort* file = nullptr;
    if (input) {
        auto output = options_.write.empty() ? std::nullopt : std::optional<CaptureWriter>(options_.write);
        ports.push_back(std::make_unique<ReplayPort>(std::move(*input), std::move(output)));
        file = static_cast<ReplayPort*>(ports.back().get());
    } else if (ports.empty()) {
        ports = open_ports(settings_, folder);
    }
    for (const auto& port : ports) port->listen(!wire.forwards());
    for (size_t port = 0; port < ports.size(); ++port) {
        if (is_drained && settings_.ports[port].peer) ports[port]->keep_link_down();
    }
    const QueueMap queue_map(settings_, plan, ports);
    SnapshotSources sources(settings_, plan, queue_map, random_seed());
    Datapath datapath(settings_, plan, queue_map, pools, ports, make_snapshot(sources), folder.path());
    Eal::seal_memory(datapath.heap_reserve());
    Publisher publisher(datapath, std::move(sources));

    std::optional<ControlServer> server;  // outlives the commands that are still to reply
    const DatasetJournals journals(folder.path(), is_alone);
    Appliance appliance({loop_, signals_, settings_, plan, folder, datapath, publisher, bypass_switch, wire},
                        std::move(compiled), orders, verdicts);
    const TeardownDeadline deadline(folder.eal_prefix());
    server.emplace(loop_, folder.name(), settings_,
                   [&appliance](const Json& request, const ControlServer::Reply& reply) {
                       appliance.run_command(request, reply);
                   });
    const Exporters exporters(loop_, std::move(metrics_listener),
                              [&appliance] { return appliance.status(); });
    if (!replaying) appliance.note_start(config_, std::move(lists));
    serve(appliance, file);
    if (file == nullptr) return;
    datapath.halt();
    file->finish();
    if (!appliance.workers_exited_cleanly()) throw std::runtime_error("Suricata did not finish its logs");
}

void Run::serve(Appliance& appliance, ReplayPort* file) {
    if (!settings_.suricata.launch)
        log::info("waiting for {} instances to attach", settings_.suricata.instances);
    try {
        if (file != nullptr) {
            appliance.replay([file] { return file->at_end(); });
        } else {
            appliance.forward();
        }
    } catch (const std::exception&) {
        stop(appliance, Appliance::Stop::timely);  // the other instances still have logs to flush
        throw;
    }
    const bool has_read_it_all = file != nullptr && signals_.stops == 0;
    stop(appliance, has_read_it_all ? Appliance::Stop::complete : Appliance::Stop::timely);
}

void Run::stop(Appliance& appliance, Appliance::Stop manner) const {
    const Json summary = appliance.stop(manner);
    if (options_.summary.empty()) return;
    if (!(std::ofstream(options_.summary) << to_text(summary) << std::flush))
        throw_errno("cannot write " + options_.summary);
}

}  // namespace

void run_appliance(ConfigFile config, const RunOptions& options) {
    Settings& settings = config.settings;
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
    Run(config, options).start();
}

}  // namespace idslb
