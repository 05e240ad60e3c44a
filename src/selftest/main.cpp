#include <rte_version.h>

#include "balance/core_plan.hpp"
#include "base/arguments.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/program.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "dpdk/eal.hpp"
#include "dpdk/host_devices.hpp"
#include "selftest/checks.hpp"

namespace idslb {
namespace {

constexpr const char* usage = R"(Checks that a NIC does what dpdk-ids-lb needs of it.
Cable its two ports to each other, and to nothing else. It takes about a minute.

Usage:
  idslb-selftest DEVICE DEVICE [--json]

A device is a PCI address, a kernel interface or a DPDK vdev.

{}
Exit status: 0 no check failed, 1 a check or a device failed, 2 bad usage or a port that is in use.
)";

Settings settings_for(const std::vector<std::string>& devices) {
    Settings settings;
    settings.mode = Mode::ips;
    settings.bypass.hardware = Hardware::automatic;
    for (const std::string& device : devices) {
        PortSettings port = port_of_device(device, settings.ports.empty() ? "first device" : "second device");
        port.peer = settings.ports.empty() ? 1 : 0;
        refuse_port_of_the_host(port);
        if (const auto user = user_of_device(port))
            refuse_port(port, fmt::format("the appliance \"{}\" uses it. Stop that first", *user));
        settings.ports.push_back(port);
    }
    if (settings.ports[0].device == settings.ports[1].device)
        throw InputError("give two different ports, which are cabled to each other");
    return settings;
}

Json run_check(const Check& check, const std::function<std::string(unsigned end)>& run,
               const Settings& settings) {
    std::map<std::string, std::vector<std::string>> found;  // by result
    for (const unsigned end : {0, 1}) {
        try {
            std::string detail = run(end);
            found["pass"].push_back(std::move(detail));
        } catch (const Check::NotOffered& why) {
            found["skip"].emplace_back(why.what());
        } catch (const Check::Failed& why) {
            found["fail"].push_back(settings.ports[end].name + ": " + why.what());
        }
    }
    auto& [result, details] = *found.begin();  // the alphabet has them in the order that matters
    if (details.front() == details.back()) details.resize(1);
    Json row{{"check", check.name}, {"result", result}, {"detail", join(details, "; ")}};
    if (result == "fail") row["remedy"] = check.remedy;
    return row;
}

Json skip_for_link(const Check& check) {
    return {{"check", check.name}, {"result", "skip"}, {"detail", "it needs the link"}};
}

Json run_kernel_check(const Settings& settings, const RuntimeFolder& folder, bool has_link) {
    const Check check{"kernel forwarding", nullptr,
                      R"(Do not count on appliance_down = "pass" with this port. Use a bypass_switch)"};
    if (!has_link) return skip_for_link(check);
    return run_check(
        check, [&](unsigned end) { return check_kernel_forwarding(settings, folder, end); }, settings);
}

Json run_checks(Cable& cable, const Settings& settings) {
    Json rows = Json::array();
    for (const std::vector<Check>& checks : {first_checks(), rule_checks(), last_checks()}) {
        for (const Check& check : checks) {
            if (rows.empty() || rows[0]["result"] == "pass") {
                rows.push_back(
                    run_check(check, [&](unsigned end) { return check.run(cable, end); }, settings));
            } else {
                rows.push_back(skip_for_link(check));
            }
        }
    }
    return rows;
}

Json describe_ports(Cable& cable, const Settings& settings) {
    Json ports;
    for (const unsigned end : {0, 1}) {
        const Port& port = cable.port(end);
        const NicRules* rules = cable.rules(end);
        ports.push_back(
            {{"device", settings.ports[end].device},
             {"driver", port.traits().driver},
             {"firmware", port.firmware()},
             {"mtu", port.traits().mtu},
             {"rx_queues", port.traits().max_rx_queues},
             {"abilities", rules != nullptr ? rules->abilities().names() : NicAbilities().names()}});
    }
    return ports;
}

void print_report(const Json& report) {
    print_table(report["ports"], {"device", "driver", "firmware", "mtu", "rx_queues"});
    fmt::print("\n");
    print_table(report["checks"], {"check", "result", "detail"});
    Json failures = Json::array();
    std::ranges::copy_if(report["checks"], std::back_inserter(failures),
                         [](const Json& row) { return row.contains("remedy"); });
    print_section("What to do", failures, {"check", "remedy"});
}

int run(int count, const char* const* values) {
    const Arguments arguments(count, values,
                              {{"json", nullptr, "print the report as JSON, for a bug report"},
                               {"driver", "FILE", "load a DPDK driver that is not installed"},
                               {"version", nullptr, "print the version"},
                               {"help,h", nullptr, "print this text"}});
    if (arguments.has("help") || arguments.has("version")) {
        arguments.has("help") ? fmt::print(usage, arguments.help())
                              : fmt::print("idslb-selftest {}\n", IDSLB_VERSION);
        return 0;
    }
    if (arguments.words().size() != 2) throw InputError("give two devices. See --help");
    const Settings settings = settings_for(arguments.words());
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { Cable::interrupted = 1; });

    const RuntimeFolder folder("", true);
    const std::set<unsigned> cpus = Topology::of_this_host().allowed;
    EalOptions options{folder.eal_prefix(), {cpus.begin(), cpus.end()}, {}, pci_devices_of(settings), {}};
    if (arguments.has("driver")) options.extra_args = {"-d", arguments.get("driver")};
    const Eal eal(options);
    auto cable = std::make_unique<Cable>(settings, folder);
    Json checks = run_checks(*cable, settings);
    const Json ports = describe_ports(*cable, settings);
    cable.reset();
    checks.push_back(run_kernel_check(settings, folder, checks[0]["result"] == "pass"));
    const bool passed = std::ranges::none_of(checks, [](const Json& row) { return row["result"] == "fail"; });
    const Json report{{"version", IDSLB_VERSION},
                      {"dpdk", rte_version()},
                      {"passed", passed},
                      {"ports", ports},
                      {"checks", checks}};
    arguments.has("json") ? fmt::print("{}", to_text(report)) : print_report(report);
    return passed ? 0 : 1;
}

}  // namespace
}  // namespace idslb

int main(int count, char** values) {
    return idslb::run_program("idslb-selftest", [=] { return idslb::run(count, values); });
}
