#include <fmt/core.h>

#include <iostream>
#include <iterator>
#include <sstream>

#include "balance/core_plan.hpp"
#include "base/arguments.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/program.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "dpdk/eal.hpp"
#include "dpdk/memory.hpp"
#include "dpdk/port_factory.hpp"
#include "dpdk/runtime_folder.hpp"
#include "packet/capture/reader.hpp"
#include "packet/capture/writer.hpp"
#include "replay/player.hpp"
#include "replay/traffic/workloads.hpp"

namespace idslb {

namespace {

constexpr const char* usage = R"(Sends a capture or generated traffic on a port, each loop as new flows.
Use it only on a link that is yours to load.

Usage:
  idslb-replay (--read FILE | --traffic KIND) --port DEVICE [--return-port DEVICE] [OPTION...]
  idslb-replay (--read FILE | --traffic KIND) --write FILE [OPTION...]

{})";

volatile std::sig_atomic_t stop_requested = 0;

std::optional<uint64_t> number_of(const Arguments& arguments, const std::string& option, uint64_t least,
                                  uint64_t most) {
    if (!arguments.has(option)) return std::nullopt;
    const auto value = parse_number<uint64_t>(arguments.get(option));
    if (!value || *value < least || *value > most)
        throw InputError(fmt::format("--{} must be a whole number from {} to {}", option, least, most));
    return value;
}

const std::vector<Option> run_options{
    {"rate", "N", "packets a second (default: as many as the port takes)"},
    {"loops", "N", "stop after so many loops (default: as many as a flow lasts, unless --for is given)"},
    {"for", "T", "stop after a time such as 10s"},
    {"syn-flood", "PERCENT", "make this share of the packets unanswered SYNs"}};

void set_up_run(ReplayPlan& plan, const Arguments& arguments) {
    plan.rate = number_of(arguments, "rate", 1, 1'000'000'000).value_or(0);
    plan.flood_share = static_cast<double>(number_of(arguments, "syn-flood", 0, 99).value_or(0)) / 100;
    plan.duration = arguments.has("for") ? parse_duration(arguments.get("for")).value_or(0) : UINT64_MAX;
    if (plan.duration == 0 || (arguments.has("for") && arguments.has("write")))
        throw InputError("--for takes a time such as 10s, and goes with --port");
    if (plan.flood_share != 0 && plan.flood.size() == 0) plan.flood = make_workload("syn", 60'000);
    const auto given = number_of(arguments, "loops", 1, 1'000'000);
    const bool is_timed = !given && arguments.has("for");
    const uint64_t loops =
        is_timed ? UINT32_MAX : given.value_or(std::max(plan.packet_loop.longest_lag(), 1U));
    const double packets =
        static_cast<double>(loops * plan.head.side_by_side) * static_cast<double>(plan.packet_loop.size());
    plan.packets = is_timed ? UINT64_MAX : static_cast<uint64_t>(packets / (1 - plan.flood_share));
    plan.flood_owed = 0;
    // Flows that outlast a loop go on from one timed run to the next.
    if (!is_timed || plan.head.loops != loops || plan.packet_loop.longest_lag() == 0)
        plan.head.restart(plan.packet_loop, loops);
}

ReplayPlan read_plan(const Arguments& arguments) {
    ReplayPlan plan;
    const auto flows = number_of(arguments, "flows", 1, 1'000'000);
    plan.head.side_by_side = number_of(arguments, "copies", 1, PacketLoop::distinct_copies).value_or(1);
    plan.head.first_copy = plan.flood_head.first_copy =
        number_of(arguments, "first-copy", 0, PacketLoop::distinct_copies - 1).value_or(0);
    if (arguments.has("same-flows")) {
        if (arguments.has("copies") || arguments.has("first-copy"))
            throw InputError(
                "--same-flows plays no copies, so it goes with neither --copies nor --first-copy");
        plan.head.period = 1;
    }
    plan.packet_loop = arguments.has("read") ? PacketLoop::of_capture(arguments.get("read"))
                                             : make_workload(arguments.get("traffic"), flows);
    set_up_run(plan, arguments);
    return plan;
}

PlayReport write_file(ReplayPlan& plan, const std::string& path) {
    const double gap =
        static_cast<double>(second) / static_cast<double>(plan.rate != 0 ? plan.rate : 100'000);
    const Nanoseconds start = read_clock(CLOCK_REALTIME);
    CaptureWriter file(path);
    std::vector<uint8_t> frame(UINT16_MAX);
    PlayReport report;
    for (bool is_attack = false; report.offered < plan.packets && stop_requested == 0;
         report.attacks += is_attack ? 1 : 0) {
        const size_t length = plan.next(frame.data(), is_attack);
        file.write({Bytes(frame).first(length), start + report.elapsed, static_cast<uint32_t>(length)});
        report.bytes += length;
        report.elapsed = static_cast<Nanoseconds>(gap * static_cast<double>(++report.offered));
    }
    file.finish();
    return report;
}

Json describe(const PlayReport& report, const ReplayPlan& plan, bool returns) {
    const auto in = [](Nanoseconds time, Nanoseconds unit) {
        return static_cast<double>(time) / static_cast<double>(unit);
    };
    Json result{{"offered", report.offered},
                {"refused", report.refused},
                {"bytes", report.bytes},
                {"seconds", in(report.elapsed, second)},
                {"attacks", report.attacks},
                {"next_copy", (plan.head.first_copy + plan.head.side_by_side) % PacketLoop::distinct_copies}};
    if (!returns) return result;
    result.update({{"returned", report.returned},
                   {"attacks_returned", report.attacks_returned},
                   {"longest_gap_ms", in(report.longest_gap, millisecond)}});
    for (const auto& [name, share] : {std::pair("p50_us", 0.5), {"p99_us", 0.99}, {"p99.9_us", 0.999}})
        result[name] = in(report.latency.quantile(share), microsecond);
    return result;
}

void print_report(const PlayReport& report, const ReplayPlan& plan, const Arguments& arguments) {
    const Json result = describe(report, plan, arguments.has("return-port"));
    if (arguments.has("json")) {
        fmt::print("{}", to_text(result, -1));
    } else {
        for (const auto& [name, value] : result.items()) fmt::print("{:<18}{}\n", name, value.dump());
    }
    fflush(stdout);
}

// Returns false at the end of the input.
bool read_next_run(ReplayPlan& plan) {
    std::vector<std::string> words{""};
    std::string line;
    if (stop_requested != 0 || !std::getline(std::cin, line)) return false;
    std::istringstream text(line);
    words.insert(words.end(), std::istream_iterator<std::string>(text), {});
    std::vector<const char*> pointers(words.size());
    std::ranges::transform(words, pointers.begin(), &std::string::c_str);
    set_up_run(plan, Arguments(static_cast<int>(pointers.size()), pointers.data(), run_options));
    return true;
}

void play_on_ports(ReplayPlan& plan, const Arguments& arguments) {
    Settings settings;
    for (const char* option : {"port", "return-port"}) {
        if (arguments.has(option))
            settings.ports.push_back(port_of_device(arguments.get(option), std::string("--") + option));
    }
    const RuntimeFolder folder("", true);
    const std::set<unsigned> cpus = Topology::of_this_host().allowed;
    const Eal eal({folder.eal_prefix(), {cpus.begin(), cpus.end()}, {}, pci_devices_of(settings), {}});
    std::optional<Pool> pool;  // outlives the ports
    const auto ports = open_ports(settings, folder);
    const PortTraits& traits = ports.front()->traits();
    if (plan.packet_loop.longest_frame() > traits.max_frame() - 4) {
        throw InputError(
            fmt::format("the longest frame has {} bytes, and the port's MTU is {}. Capture with GRO off",
                        plan.packet_loop.longest_frame(), traits.mtu));
    }
    uint32_t mbufs = 2048;
    for (const auto& port : ports) mbufs += port->traits().rx_descriptors + port->traits().tx_descriptors;
    pool.emplace("packets", mbufs, 256, std::max(traits.max_frame(), ports.back()->traits().max_frame()),
                 traits.node);
    const Ownership one_queue({0}, 1);
    for (const auto& port : ports) port->start({pool->get(), 1, 1, &one_queue, false});
    for (const Nanoseconds start = monotonic_time();
         !std::ranges::all_of(ports, &Port::link_is_up) && stop_requested == 0; sleep_for(10 * millisecond)) {
        if (monotonic_time() - start > 15 * second) throw std::runtime_error("a port has no link");
    }
    for (bool first = true; arguments.has("runs") ? read_next_run(plan) : first; first = false) {
        print_report(play(plan, *ports.front(), ports.size() > 1 ? ports.back().get() : nullptr, pool->get(),
                          stop_requested),
                     plan, arguments);
    }
    sleep_for(100 * millisecond);  // for the TX queue to empty
}

int run(int count, const char* const* values) {
    std::vector<Option> options{
        {"read,r", "FILE", "a pcap or pcapng file, or a folder of them"},
        {"traffic", "KIND", "64, 1518, mixed, heavy-tailed, edge, bulk-tls or syn"},
        {"flows", "N",
         "generated flows in one loop (default: 16384; heavy-tailed and edge: 2000; bulk-tls: 8)"},
        {"port", "DEVICE", "a PCI address, a kernel interface or a DPDK vdev"},
        {"return-port", "DEVICE", "where the packets come back: measures loss and latency"},
        {"write,w", "FILE", "write a pcap file instead; needs no root"},
        {"runs", nullptr,
         "keep the ports up, and make a run for each line of standard input, which gives the last four "
         "options"},
        {"copies", "N", "play so many copies side by side"},
        {"first-copy", "N", "start at this copy, such as an earlier run's next_copy"},
        {"same-flows", nullptr, "keep the addresses, so that every loop has the same flows"},
        {"json", nullptr, "print the report as JSON"},
        {"version", nullptr, "print the version"},
        {"help,h", nullptr, "print this text"}};
    options.insert(options.end(), run_options.begin(), run_options.end());
    const Arguments arguments(count, values, options);
    if (arguments.has("help") || arguments.has("version")) {
        arguments.has("help") ? fmt::print(usage, arguments.help())
                              : fmt::print("idslb-replay {}\n", IDSLB_VERSION);
        return 0;
    }
    if (!arguments.words().empty() || arguments.has("read") == arguments.has("traffic") ||
        arguments.has("port") == arguments.has("write")) {
        throw InputError("give one of --read and --traffic, and one of --port and --write. See --help");
    }
    if (would_overwrite(arguments.get("write"), arguments.get("read")))
        throw InputError("--write names the input. Write to another file");
    ReplayPlan plan = read_plan(arguments);
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { stop_requested = 1; });
    arguments.has("write") ? print_report(write_file(plan, arguments.get("write")), plan, arguments)
                           : play_on_ports(plan, arguments);
    return 0;
}

}  // namespace

}  // namespace idslb

int main(int count, char** values) {
    return idslb::run_program("idslb-replay", [=] { return idslb::run(count, values); });
}
