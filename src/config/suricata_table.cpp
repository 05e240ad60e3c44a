// From Suricata 8.0.9: runmode-af-packet.c, runmode-dpdk.c, util-bpf.c and suricata.c.
#include "config/suricata_table.hpp"

#include "base/text.hpp"
#include "config/suricata_values.hpp"

namespace idslb {
namespace {

using Use = const SettingInUse&;

bool always(Use /*use*/) {
    return true;
}

bool is_on(Use use) {
    return is_true(use.value);
}

bool lacks_checksums(Use use) {
    return !use.port->checksums && checksums_of(use.value).value_or(Checksums::check) != Checksums::check;
}

bool lacks_ring(Use use) {
    const uint64_t room_in_ring = use.settings.dpdk.ring_size / 2;  // it sheds from there
    const uint64_t room = use.port->burst != 0 ? use.port->burst : room_in_ring;
    return number_of(use.value).value_or(0) > room;
}

// Version 0.2.0 wrote rules for a filter.
bool lacks_filter_on(const PortSettings& port, Use use) {
    const auto stands_for_it = [&use](const RuleSettings& rule) { return rule.filter.text == use.value; };
    return port.filter.empty() && std::ranges::none_of(use.settings.rules, stands_for_it);
}

bool lacks_own_filter(Use use) {
    return use.yaml.get("bpf-filter").empty() && lacks_filter_on(*use.port, use);
}

bool lacks_common_filter(Use use) {
    return std::ranges::any_of(use.settings.ports,
                               [&use](const PortSettings& port) { return lacks_filter_on(port, use); });
}

bool keeps_vlans(Use use) {
    const bool tracks = !use.yaml.is("vlan.use-for-tracking", false) && !use.settings.removes_duplicates();
    return is_on(use) && tracks;
}

bool cuts_old_connections(Use use) {
    return use.settings.mode == Mode::ips && use.settings.failure.existing == ExistingConnections::drop &&
           existing_connections_of(use.yaml) != ExistingConnections::drop;
}

bool lacks_midstream(Use use) {
    return is_on(use) && cuts_old_connections(use);
}

bool lacks_midstream_policy(Use use) {
    return !use.yaml.is("stream.midstream", true) && cuts_old_connections(use);
}

bool lacks_exception_policy(Use use) {
    return use.yaml.get("stream.midstream-policy").empty() && lacks_midstream_policy(use);
}

bool is_inline_outside_ips(Use use) {
    return is_on(use) && use.settings.mode != Mode::ips;
}

bool joins_links(Use use) {
    return is_false(use.value) && use.settings.links.size() > 1;
}

bool is_other_runmode(Use use) {
    return use.value != "workers";
}

bool maps_no_link(Use use) {
    if (use.value != "device" || !use.yaml.is("multi-detect.enabled", true)) return false;
    return std::ranges::any_of(use.yaml.items("multi-detect.mappings"), [&use](const std::string& item) {
        const std::string device = use.yaml.get(item + ".device");
        const bool is_a_port =
            std::ranges::count(use.settings.ports, device_as_in_settings(device), &PortSettings::device) != 0;
        return is_a_port && std::ranges::count(use.settings.links, device) == 0;
    });
}

constexpr std::string_view own_queues = "the appliance sets up its queues itself";
constexpr std::string_view own_placement = "the appliance chooses each flow's worker itself";
constexpr std::string_view own_buffers = "the appliance works out its buffers itself";
constexpr std::string_view of_ebpf = "it belongs to an eBPF or XDP program";
constexpr std::string_view no_program =
    "the program is not loaded, so what it kept from Suricata is inspected. Write a [[rule]] for that";
constexpr std::string_view checks_checksums =
    "packets with bad checksums are not read. Set checksums on the port";
constexpr std::string_view short_of_room =
    "a shorter burst than before loses packets. Set burst on a kernel interface in ids, or else raise "
    "dpdk.ring_size";
constexpr std::string_view takes_all = "all traffic is taken. Set filter on the port, or write a [[rule]]";
constexpr std::string_view cuts_connections =
    "connections hang after a restart or a crash of Suricata. Set failure.existing_connections";

constexpr std::string_view as_before = "Suricata does as it says";
constexpr std::string_view supervised =
    "the appliance feeds and supervises Suricata, with suricata.config and suricata.log_dir";
constexpr std::string_view other_capture = "Suricata takes its packets from the appliance's ports";
constexpr std::string_view for_other_capture = "it is for another capture method";
constexpr std::string_view exits = "Suricata would exit without inspecting anything";

constexpr SuricataSetting flag(std::string_view name, Fate fate, std::string_view words) {
    return {Place::option, name, fate, words};
}

constexpr SuricataSetting valued(std::string_view name, Fate fate, std::string_view words) {
    return {Place::option, name, fate, words, nullptr, true};
}

using enum Fate;
constexpr Place in_af_packet = Place::af_packet;
constexpr Place in_dpdk = Place::dpdk;
constexpr Place in_yaml = Place::yaml;

constexpr auto rows = std::to_array<SuricataSetting>({
    {in_af_packet, "interface", carried, "it is a port's device"},
    {in_af_packet, "threads", carried, "they add up to suricata.threads"},
    {in_af_packet, "copy-mode", carried, "it is the mode"},
    {in_af_packet, "copy-iface", carried, "it is the port's peer"},
    {in_af_packet, "disable-promisc", carried, "it is the port's promiscuous"},
    {in_af_packet, "checksum-checks", carried, checks_checksums, lacks_checksums},
    {in_af_packet, "ring-size", carried, short_of_room, lacks_ring},
    {in_af_packet, "bpf-filter", carried, takes_all, lacks_own_filter},
    {in_af_packet, "bypass", carried, "the appliance stops the flows that Suricata bypasses"},
    {in_af_packet, "defrag", carried, "a datagram's fragments reach one worker, which joins them"},
    {in_af_packet, "ebpf-filter-file", unsupported, no_program, always},
    {in_af_packet, "xdp-filter-file", unsupported, no_program, always},
    {in_af_packet, "ebpf-lb-file", no_meaning, own_placement},
    {in_af_packet, "cluster-id", no_meaning, own_placement},
    {in_af_packet, "cluster-type", no_meaning, own_placement},
    {in_af_packet, "rollover", no_meaning, own_placement},
    {in_af_packet, "xdp-cpu-redirect", no_meaning, own_placement},
    {in_af_packet, "xdp-mode", no_meaning, of_ebpf},
    {in_af_packet, "pinned-maps", no_meaning, of_ebpf},
    {in_af_packet, "pinned-maps-name", no_meaning, of_ebpf},
    {in_af_packet, "use-percpu-hash", no_meaning, of_ebpf},
    {in_af_packet, "tpacket-v3", no_meaning, own_queues},
    {in_af_packet, "mmap-locked", no_meaning, own_queues},
    {in_af_packet, "use-emergency-flush", no_meaning, own_queues},
    {in_af_packet, "buffer-size", no_meaning, own_queues},
    {in_af_packet, "block-size", no_meaning, own_queues},
    {in_af_packet, "block-timeout", no_meaning, own_queues},
    {in_af_packet, "v2-block-size", no_meaning, own_queues},
    {in_af_packet, "disable-hwtimestamp", no_meaning, "packets are dated by the host's clock"},

    {in_dpdk, "interface", carried, "it is a port's device"},
    {in_dpdk, "threads", carried, "they add up to suricata.threads"},
    {in_dpdk, "copy-mode", carried, "it is the mode"},
    {in_dpdk, "copy-iface", carried, "it is the port's peer"},
    {in_dpdk, "promisc", carried, "it is the port's promiscuous"},
    {in_dpdk, "multicast", carried, "the port has the same key"},
    {in_dpdk, "mtu", carried, "the port has the same key"},
    {in_dpdk, "tx-descriptors", carried, "the port has the same key"},
    {in_dpdk, "rx-descriptors", carried, short_of_room, lacks_ring},
    {in_dpdk, "checksum-checks", carried, checks_checksums, lacks_checksums},
    {in_dpdk, "vlan-strip-offload", carried,
     "tags stay on, so a flow whose directions have different VLANs is split. Set vlan.use-for-tracking: no",
     keeps_vlans},
    {in_dpdk, "checksum-checks-offload", no_meaning, "the card's word is taken where it is sound"},
    {in_dpdk, "rss-hash-functions", no_meaning, own_placement},
    {in_dpdk, "mempool-size", no_meaning, own_buffers},
    {in_dpdk, "mempool-cache-size", no_meaning, own_buffers},
    {in_dpdk, "tx-segmented-mbufs", no_meaning, own_buffers},
    {in_dpdk, "interrupt-mode", no_meaning, "cores.busy_poll says whether idle threads sleep"},
    {in_dpdk, "linkup-timeout", no_meaning, "the appliance starts with a link down, and reports it"},

    {in_yaml, "dpdk.eal-params", no_meaning,
     "the appliance starts DPDK. If it is still needed, put it in dpdk.eal_args or the port's device"},
    {in_yaml, "bpf-filter", carried, takes_all, lacks_common_filter},
    {in_yaml, "max-pending-packets", carried, "without a ring-size, the port's burst follows from it"},
    {in_yaml, "stream.midstream", carried, cuts_connections, lacks_midstream},
    {in_yaml, "stream.midstream-policy", carried, cuts_connections, lacks_midstream_policy},
    {in_yaml, "exception-policy", carried, cuts_connections, lacks_exception_policy},
    {in_yaml, "livedev.use-for-tracking", carried,
     "links never share flows. Give the ports that are to share them the same link", joins_links},
    {in_yaml, "vlan.use-for-tracking", carried, "it is off only if normalize.duplicates asks for that"},
    {in_yaml, "multi-detect.selector", carried,
     "a mapping names a port, so its tenant gets no traffic. Name the port's link there", maps_no_link},
    {in_yaml, "default-log-dir", carried, "it is suricata.log_dir"},
    {in_yaml, "run-as", carried, "it is suricata.user, and --group"},
    {in_yaml, "threading.set-cpu-affinity", carried, "the appliance pins the workers"},
    {in_yaml, "threading.cpu-affinity", carried, "worker-cpu-set is cores.workers"},
    {in_yaml, "unix-command.filename", carried, "the appliance serves that socket for all instances"},
    {in_yaml, "outputs", carried, "their paths and buffers are changed only as suricata.logs needs"},
    {in_yaml, "plugins", carried, "the appliance's own is added"},
    {in_yaml, "security.landlock.directories.write", carried, "the appliance's folders are added"},
    {in_yaml, "detect.sgh-mpm-caching-path", carried, "each of several instances has a folder in it"},
    {in_yaml, "default-packet-size", carried, "it is set only if it is absent"},
    {in_yaml, "capture.checksum-validation", carried, as_before},
    {in_yaml, "capture.disable-offloading", no_meaning, "the appliance sets its interfaces' offloads itself"},
    {in_yaml, "daemon-directory", no_meaning, "Suricata runs in the folder of sensor.toml"},
    {in_yaml, "stream.inline", unsupported,
     "outside ips it is off, so a stream's data is inspected once it is acknowledged", is_inline_outside_ips},
    {in_yaml, "detect.delayed-detect", unsupported,
     "a worker takes no packet until it has its rules, so nothing is logged meanwhile", is_on},
    {in_yaml, "runmode", unsupported, "it becomes workers, and the appliance spreads the flows",
     is_other_runmode},
    {in_yaml, "pid-file", unsupported,
     "nothing writes the file. Send signals to dpdk-ids-lb, or use idslbctl reload-rules and reopen-logs",
     always},

    valued("-s", carried, as_before),
    valued("-S", carried, as_before),
    valued("-k", carried, as_before),
    flag("-v", carried, as_before),
    valued("--set", carried, as_before),
    valued("--include", carried, as_before),
    valued("--user", carried, as_before),
    valued("--group", carried, as_before),
    valued("--data-dir", carried, as_before),
    flag("--firewall", carried, as_before),
    valued("--firewall-rules-exclusive", carried, as_before),
    flag("--init-errors-fatal", carried, as_before),
    flag("--strict-rule-keywords", carried, as_before),
    flag("--disable-detection", carried, as_before),
    flag("--disable-hashing", carried, as_before),
    flag("--no-random", carried, as_before),
    flag("--qa-skip-prefilter", carried, as_before),
    valued("--simulate-packet-flow-memcap", carried, as_before),
    valued("--simulate-applayer-error-at-offset-ts", carried, as_before),
    valued("--simulate-applayer-error-at-offset-tc", carried, as_before),
    valued("--simulate-packet-loss", carried, as_before),
    valued("--simulate-packet-tcp-reassembly-memcap", carried, as_before),
    valued("--simulate-packet-tcp-ssn-memcap", carried, as_before),
    valued("--simulate-packet-defrag-memcap", carried, as_before),
    flag("--simulate-alert-queue-realloc-failure", carried, as_before),
    flag("--simulate-ips", carried,
         "in ips it is so already, and in the other modes Suricata refuses to start"),
    valued("-F", carried, "it sets bpf-filter, as do the words after the last option"),
    valued("--reject-dev", carried, "it is each passive port's reject_via"),
    valued("--pcap-buffer-size", no_meaning, for_other_capture),
    flag("--pcap-file-continuous", no_meaning, for_other_capture),
    flag("--pcap-file-delete", no_meaning, for_other_capture),
    flag("--pcap-file-recursive", no_meaning, for_other_capture),
    valued("--pcap-file-buffer-size", no_meaning, for_other_capture),
    valued("--pfring-cluster-id", no_meaning, for_other_capture),
    valued("--pfring-cluster-type", no_meaning, for_other_capture),
    valued("-c", unsupported, supervised),
    valued("-l", unsupported, supervised),
    flag("-D", unsupported, supervised),
    valued("--pidfile", unsupported, supervised),
    valued("--runmode", unsupported, supervised),
    valued("-i", unsupported, other_capture),
    valued("-r", unsupported, other_capture),
    valued("-q", unsupported, other_capture),
    valued("-d", unsupported, other_capture),
    flag("--af-packet", unsupported, other_capture),
    flag("--af-xdp", unsupported, other_capture),
    flag("--dpdk", unsupported, other_capture),
    flag("--pcap", unsupported, other_capture),
    flag("--netmap", unsupported, other_capture),
    flag("--nflog", unsupported, other_capture),
    flag("--pfring", unsupported, other_capture),
    valued("--pfring-int", unsupported, other_capture),
    valued("--dag", unsupported, other_capture),
    valued("--erf-in", unsupported, other_capture),
    valued("--windivert", unsupported, other_capture),
    valued("--windivert-forward", unsupported, other_capture),
    flag("--unix-socket", unsupported, other_capture),
    valued("--capture-plugin", unsupported, other_capture),
    valued("--capture-plugin-args", unsupported, other_capture),
    flag("-h", unsupported, exits),
    flag("--help", unsupported, exits),
    flag("-V", unsupported, exits),
    flag("-T", unsupported, exits),
    flag("--build-info", unsupported, exits),
    flag("--dump-config", unsupported, exits),
    flag("--dump-features", unsupported, exits),
    flag("--engine-analysis", unsupported, exits),
    flag("--list-app-layer-protos", unsupported, exits),
    flag("--list-app-layer-hooks", unsupported, exits),
    flag("--list-app-layer-frames", unsupported, exits),
    flag("--list-keywords", unsupported, exits),
    flag("--list-runmodes", unsupported, exits),
    flag("--service-install", unsupported, exits),
    flag("--service-remove", unsupported, exits),
    flag("--service-change-params", unsupported, exits),
    flag("-u", unsupported, exits),
    valued("-U", unsupported, exits),
    valued("--unittest-filter", unsupported, exits),
    flag("--list-unittests", unsupported, exits),
    flag("--fatal-unittests", unsupported, exits),
    flag("--unittests-coverage", unsupported, exits),

    {Place::signal, "SIGINT", carried, "the appliance stops, and Suricata finishes its logs"},
    {Place::signal, "SIGTERM", carried, "the appliance stops, and Suricata finishes its logs"},
    {Place::signal, "SIGHUP", carried, "Suricata reopens its logs, and the appliance reloads sensor.toml"},
    {Place::signal, "SIGUSR2", carried, "every instance reloads its rules"},
    {Place::signal, "SIGPIPE", carried, "it is ignored"},
    {Place::signal, "SIGSYS", no_meaning,
     "only a filter of system calls sends it, and that cannot be ignored"},
    {Place::signal, "SIGSEGV", no_meaning, "a Suricata that crashes still prints its stack"},
    {Place::signal, "SIGABRT", no_meaning, "a Suricata that crashes still prints its stack"},
});

}  // namespace

std::span<const SuricataSetting> suricata_table() {
    return rows;
}

const SuricataSetting* find_suricata_setting(Place place, std::string_view name) {
    const auto* found = std::ranges::find_if(
        rows, [=](const SuricataSetting& row) { return row.place == place && row.name == name; });
    return found != rows.end() ? found : nullptr;
}

}  // namespace idslb
