#include "config/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"
#include "config/port_settings.hpp"
#include "config/section.hpp"
#include "config/suricata_options.hpp"
#include "packet/duplicate_filter.hpp"

namespace idslb {
namespace {

Mode read_mode(const Section& root) {
    if (lowercase(root.text("mode").value_or("")) == "tap") {
        root.refuse(
            "mode",
            "cannot be \"tap\", which can mean two things. Use \"ids\" to listen to a tap or mirror "
            "port, or \"inline-ids\" to forward between ports without blocking (Suricata's tap mode)");
    }
    const auto mode = root.choice("mode", mode_names);
    if (!mode) root.refuse("mode", R"(is missing. Start the file with mode = "ids", "inline-ids" or "ips")");
    return static_cast<Mode>(*mode);
}

uint8_t read_always_forward(const Section& section) {
    constexpr uint32_t lacp_lldp_and_stp = 0b111;
    const auto names = std::span(keepalive_names).subspan(1);
    return static_cast<uint8_t>(section.choices("always_forward", names).value_or(lacp_lldp_and_stp) << 1);
}

BypassSwitchSettings read_bypass_switch(const Section& failure, Mode mode) {
    const Section section = failure.table("bypass_switch", {"engage", "release"});
    if (!failure.has("bypass_switch")) return {};
    if (mode == Mode::ids)
        failure.refuse("bypass_switch",
                       R"(is for a wire that the appliance stands in, and mode is "ids". Remove it)");
    const auto read_command = [&section](const char* key) {
        std::vector<std::string> words = section.texts(key).value_or(std::vector<std::string>());
        if (words.empty() || words.front().empty())
            section.refuse(key,
                           R"(needs a program and its arguments, such as ["/usr/local/bin/bypass", "on"])");
        if (words.front().find('/') != std::string::npos)
            words.front() = (std::filesystem::path(section.folder()) / words.front()).lexically_normal();
        return words;
    };
    return {read_command("engage"), read_command("release")};
}

void read_adopt_window(const Section& section, Mode mode, FailureSettings& failure) {
    if (!section.is_word("adopt_window", "always"))
        return assign(failure.adopt_window, section.duration("adopt_window", 0, 3600 * second));
    if (mode == Mode::ips && !failure.adopts) {
        section.refuse(
            "adopt_window",
            R"(cannot be "always" while existing_connections is "drop", which ends every connection )"
            R"(that moves here. Write existing_connections = "inspect")");
    }
    failure.adopts_always = true;
}

void check_appliance_down(const Section& section, Mode mode, const FailureSettings& failure,
                          const std::vector<PortSettings>& ports) {
    const auto refuse = [&section](const std::string& why) { section.refuse("appliance_down", why); };
    if (mode == Mode::ids)
        refuse(R"(is for a wire that the appliance stands in, and mode is "ids". Remove it)");
    if (!failure.pass_when_down)
        refuse(
            R"(cannot be "pass" with worker_down = "drop", which lets nothing cross uninspected. Change one)");
    for (const PortSettings& port : ports) {
        if (port.kind == DeviceKind::kernel || port.kind == DeviceKind::pci) continue;
        refuse(fmt::format(R"(cannot be "pass" with port "{}", which the kernel cannot forward for. )"
                           "Name a kernel interface, or use a bypass_switch",
                           port.name));
    }
}

FailureSettings read_failure(const Section& root, Mode mode, const std::vector<PortSettings>& ports,
                             std::vector<std::string>& warnings) {
    const Section section = root.table(
        "failure", {"worker_down", "appliance_down", "overload", "existing_connections", "always_forward",
                    "freeze_timeout", "adopt_window", "hung_timeout", "bypass_switch"});
    if (mode == Mode::ips && !section.has("worker_down")) {
        (root.has("failure") ? section : root)
            .refuse(
                root.has("failure") ? "worker_down" : "mode",
                R"(needs a choice for ips. Under [failure], write worker_down = "pass" to keep the link up while )"
                R"(Suricata is away, or worker_down = "drop" to let nothing through uninspected)");
    }
    static constexpr auto policies = std::to_array<std::string_view>({"drop", "pass"});
    FailureSettings failure;
    assign(failure.pass_when_down, section.choice("worker_down", policies));
    if (!failure.pass_when_down && mode == Mode::ips) failure.existing = ExistingConnections::drop;
    assign(failure.overload, section.choice("overload", overload_names));
    assign(failure.existing, section.choice("existing_connections", existing_connections_names));
    failure.adopts = failure.existing != ExistingConnections::drop;
    if (mode != Mode::ips) {
        // A file that was written for ips asks to let nothing by unread, and here nothing can be dropped.
        if (failure.existing != ExistingConnections::pass) failure.existing = ExistingConnections::inspect;
        failure.adopts = failure.existing == ExistingConnections::inspect;
        // An IDS lets a forged packet through anyway, so picking one up costs it no safety.
        failure.adopts_always = !section.has("adopt_window");
        failure.pass_when_down = true;
        failure.overload = Overload::pass;
    }
    if (mode == Mode::ips && failure.overload == Overload::pass) {
        warnings.push_back(
            section.origin("overload") +
            R"(: with overload = "pass", any fast download fills a worker, and attacks then pass uninspected. )"
            R"(Remove it, and heavy senders are slowed instead)");
    }
    assign(failure.hung_timeout, section.duration("hung_timeout", 100 * millisecond, 24 * second * 3600));
    assign(failure.kernel_forwards, section.choice("appliance_down", policies));
    if (failure.kernel_forwards) check_appliance_down(section, mode, failure, ports);
    failure.bypass_switch = read_bypass_switch(section, mode);
    failure.always_forward = read_always_forward(section);
    failure.freeze_timeout = section.duration("freeze_timeout", millisecond, 3600 * second);
    read_adopt_window(section, mode, failure);
    return failure;
}

CoreSettings read_cores(const Section& root, const std::vector<PortSettings>& ports) {
    const Section section = root.table("cores", {"rx", "tx", "workers", "busy_poll"});
    for (const char* role : {"rx", "tx"}) {
        if (section.cpus(role).size() > max_core_threads) {
            section.refuse(role, fmt::format("names more than {} CPUs", max_core_threads));
        }
    }
    const bool has_nic = std::ranges::any_of(ports, &PortSettings::is_on_a_bus);
    return {section.cpus("rx"), section.cpus("tx"), section.cpus("workers"),
            section.flag("busy_poll").value_or(has_nic)};
}

DpdkSettings read_dpdk(const Section& root) {
    const Section section = root.table("dpdk", {"mempool_size", "mempool_cache", "ring_size", "eal_args"});
    DpdkSettings dpdk;
    dpdk.mempool_size = section.number<uint32_t>("mempool_size", 1024, 1 << 26);
    assign(dpdk.mempool_cache, section.number<uint32_t>("mempool_cache", 0, 512));
    assign(dpdk.ring_size, section.number<uint32_t>("ring_size", 64, 65536));
    assign(dpdk.eal_args, section.texts("eal_args"));
    static constexpr auto ours = std::to_array<std::string_view>(
        {"--no-huge", "--in-memory", "--no-shconf", "--huge-unlink", "--legacy-mem", "--file-prefix",
         "--proc-type", "--lcores", "--main-lcore", "-l", "-c"});
    for (const std::string& argument : dpdk.eal_args) {
        if (std::ranges::count(ours, split(argument, '=').front()) != 0) {
            section.refuse("eal_args",
                           fmt::format("cannot hold {}: the appliance lays out cores and shared memory "
                                       "itself, so that Suricata can attach. Remove it",
                                       argument));
        }
    }
    return dpdk;
}

Section suricata_section(const Section& root) {
    return root.table("suricata", {"config", "instances", "threads", "log_dir", "args", "launch", "binary",
                                   "plugin", "user", "fast_lane", "keep_retired", "logs"});
}

SuricataSettings read_suricata(const Section& root, const CoreSettings& cores,
                               std::vector<std::string>& warnings) {
    const Section section = suricata_section(root);
    SuricataSettings suricata;
    assign(suricata.binary, section.text("binary"));
    if (suricata.binary.find('/') != std::string::npos) assign(suricata.binary, section.path("binary"));
    assign(suricata.plugin, section.path("plugin"));
    assign(suricata.user, section.text("user"));
    assign(suricata.config, section.path("config"));
    assign(suricata.log_dir, section.path("log_dir"));
    assign(suricata.args, section.texts("args"));
    if (section.has("fast_lane"))
        assign(suricata.fast_lane.emplace(), section.choice("fast_lane", fast_lane_names));
    assign(suricata.logs, section.choice("logs", log_layout_names));
    if (section.has("keep_retired"))
        warnings.push_back(
            section.origin("keep_retired") +
            ": suricata.keep_retired has no effect, because no logs are retired or deleted. Remove it");
    assign(suricata.launch, section.flag("launch"));
    assign(suricata.instances, section.number<unsigned>("instances", 1, max_workers));
    const auto worker_cpus = std::min(static_cast<unsigned>(cores.workers.size()), max_workers);
    suricata.threads = std::max(1U, worker_cpus / suricata.instances);
    assign(suricata.threads, section.number<unsigned>("threads", 1, max_workers));
    if (suricata.workers() > max_workers) {
        section.refuse("threads", fmt::format("times instances is {}. The limit is {} worker threads",
                                              suricata.workers(), max_workers));
    }
    check_options(section, suricata.args, warnings);
    return suricata;
}

BalanceSettings read_balance(const Section& root) {
    Section::Keys keys{
        "key",           "seed", "tunnel_depth", "fragment_hold", "fragment_packets", "handshake_hold",
        "nic_timestamps"};
    std::ranges::transform(udp_tunnels, std::back_inserter(keys), &UdpTunnel::setting);
    const Section section = root.table("balance", keys);
    BalanceSettings balance;
    assign(balance.key, section.choice("key", balance_key_names));
    balance.seed = section.number<uint64_t>("seed", 0, INT64_MAX);
    for (const UdpTunnel& tunnel : udp_tunnels)
        assign(balance.tunnels.*tunnel.ports, section.numbers(tunnel.setting(), 1, 65535));
    assign(balance.tunnels.depth, section.number<unsigned>("tunnel_depth", 0, TunnelSettings::max_depth));
    assign(balance.fragment_hold, section.duration("fragment_hold", millisecond, 60 * second));
    assign(balance.fragment_packets, section.number<uint32_t>("fragment_packets", 16, 16384));
    assign(balance.handshake_hold, section.duration("handshake_hold", 0, second));
    assign(balance.nic_timestamps, section.flag("nic_timestamps"));
    return balance;
}

void read_normalize(const Section& root, Settings& settings) {
    const Section section = root.table("normalize", {"unwrap", "duplicates"});
    settings.balance.tunnels.unwrap = section.choices("unwrap", wrapper_names).value_or(0) << first_wrapper;
    if (lowercase(section.text("duplicates").value_or("off")) == "off") return;
    assign(settings.duplicate_window,
           section.duration("duplicates", microsecond, DuplicateFilter::longest_window));
    if (settings.is_inline())
        section.refuse(
            "duplicates",
            R"(is for mirrors, with mode = "ids". Inline, every packet has a receiver. Remove it)");
}

MetricsSettings read_metrics(const Section& root) {
    const Section section = root.table("metrics", {"listen"});
    const auto listen = section.text("listen");
    if (!listen) return {};
    const size_t colon = listen->rfind(':');
    MetricsSettings metrics{listen->substr(0, colon),
                            parse_number<uint16_t>(listen->substr(colon + 1)).value_or(0)};
    if (metrics.address.starts_with('[') && metrics.address.ends_with(']'))
        metrics.address = metrics.address.substr(1, metrics.address.size() - 2);
    if (metrics.address == "localhost") metrics.address = "127.0.0.1";
    if (metrics.port == 0 || !Prefix::parse(metrics.address) ||
        metrics.address.find('/') != std::string::npos) {
        section.refuse("listen", R"(must be an address and a port, such as "127.0.0.1:9464" or "[::]:9464")");
    }
    return metrics;
}

FlowSettings read_flows(const Section& root) {
    const Section section = root.table(
        "flows", {"capacity", "tcp_timeout", "other_timeout", "opening_timeout", "closed_timeout"});
    FlowSettings flows;
    assign(flows.capacity, section.number<uint32_t>("capacity", 64, 200'000'000));
    const auto read_timeout = [&section](const char* key, uint16_t& seconds) {
        // Entries keep their age in 16 bits of seconds.
        if (const auto time = section.duration(key, second, 6 * second * 3600))
            seconds = static_cast<uint16_t>(*time / second);
    };
    read_timeout("tcp_timeout", flows.timeouts.tcp);
    read_timeout("other_timeout", flows.timeouts.other);
    read_timeout("opening_timeout", flows.timeouts.opening);
    read_timeout("closed_timeout", flows.timeouts.closed);
    return flows;
}

void read_control(const Section& root, Settings& settings) {
    const Section section = root.table("control", {"group", "read_group"});
    assign(settings.control_group, section.text("group"));
    assign(settings.read_group, section.text("read_group"));
    if (section.has("read_group") && settings.read_group == settings.control_group)
        section.refuse("read_group",
                       "is the same as group, whose members may do everything. Remove one of them");
}

}  // namespace

Settings parse_settings(std::string_view text, const std::string& path) {
    const Section root = Section::parse(
        text, path,
        {"name", "state_dir", "mode", "port", "failure", "cores", "dpdk", "suricata", "balance", "flows",
         "bypass", "rule", "record", "mirror", "metrics", "log", "control", "normalize"});
    Settings settings;
    settings.path = path;
    settings.folder = root.folder();
    assign(settings.name, read_name(root, "name"));
    settings.state_dir = root.path("state_dir").value_or("/var/lib/dpdk-ids-lb/" + settings.name);
    settings.mode = read_mode(root);
    assign(settings.suricata.args, suricata_section(root).texts("args"));  // the ports need its --reject-dev
    read_ports(root, settings);
    settings.failure = read_failure(root, settings.mode, settings.ports, settings.warnings);
    for (PortSettings& port : settings.ports) port.stays_up = settings.failure.kernel_forwards;
    settings.cores = read_cores(root, settings.ports);
    settings.dpdk = read_dpdk(root);
    settings.suricata = read_suricata(root, settings.cores, settings.warnings);
    settings.balance = read_balance(root);
    read_normalize(root, settings);
    settings.flows = read_flows(root);
    read_bypass(root, settings);
    read_rules(root, settings);
    read_copies(root, settings);
    settings.metrics = read_metrics(root);
    static constexpr auto log_formats = std::to_array<std::string_view>({"text", "json"});
    const Section log = root.table("log", {"format", "events"});
    assign(settings.json_logs, log.choice("format", log_formats));
    assign(settings.event_log, log.path("events"));
    read_control(root, settings);
    return settings;
}

}  // namespace idslb
