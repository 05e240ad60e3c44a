#include <rte_version.h>

#include <algorithm>
#include "base/arguments.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "base/program.hpp"
#include "daemon/bypass_switch.hpp"
#include "daemon/run.hpp"
#include "dpdk/port_factory.hpp"
#include "idslb/abi.h"
#include "record/packet_test.hpp"
#include "rules/rule_set.hpp"

namespace idslb {
namespace {

constexpr const char* usage = R"(Feeds Suricata from DPDK ports, as an IDS or an inline IPS.

Usage:
  dpdk-ids-lb --config sensor.toml [--summary FILE]
  dpdk-ids-lb --config sensor.toml --check
  dpdk-ids-lb --config sensor.toml --read IN [--write OUT] [--summary FILE]

{}
Exit status: 0 done, 1 failed while running, 2 bad usage, config or input.
)";

int run(int count, const char* const* values) {
    const Arguments arguments(
        count, values,
        {{"config,c", "FILE", "the sensor.toml to use"},
         {"check", nullptr, "check the config and exit; needs no root"},
         {"read,r", "IN", "replay a pcap or pcapng file in place of the ports"},
         {"write,w", "OUT", "with --read: save what would have been forwarded"},
         {"summary", "FILE", "write the status document here at exit"},
         {"engage-bypass", nullptr, "run the config's command that engages the bypass switch, and exit"},
         {"lower-links", nullptr, "lower the links that inline NICs keep up after a crash, and exit"},
         {"verbose,v", nullptr, "show DPDK's own messages"},
         {"version", nullptr, "print the version"},
         {"help,h", nullptr, "print this text"}});
    if (arguments.has("help")) {
        fmt::print(usage, arguments.help());
        return 0;
    }
    if (arguments.has("version")) {
        fmt::print("dpdk-ids-lb {} (worker ABI {}, {})\n", IDSLB_VERSION, IDSLB_ABI_VERSION, rte_version());
        return 0;
    }
    if (!arguments.words().empty())
        throw InputError("unexpected argument \"" + arguments.words().front() + "\". See --help");
    if (!arguments.has("config")) throw InputError("--config FILE is required. See --help");
    if (arguments.has("write") && !arguments.has("read")) throw InputError("--write goes with --read");
    if (arguments.has("verbose")) log::show_debug();

    Settings settings = load_settings(arguments.get("config"));
    if (arguments.has("engage-bypass")) {
        const std::vector<std::string>& command = settings.failure.bypass_switch.engage;
        return command.empty() || BypassSwitch::run(command, "engaged").empty() ? 0 : 1;
    }
    if (arguments.has("lower-links")) {
        lower_inline_links(settings);
        return 0;
    }
    if (settings.json_logs && !arguments.has("check")) log::use_json();
    for (const std::string& warning : settings.warnings) log::warning("{}", warning);
    if (arguments.has("check")) {
        std::vector<Selection> selections{settings.record ? settings.record->selection : Selection()};
        std::ranges::transform(settings.mirrors, std::back_inserter(selections), &MirrorSettings::selection);
        for (const Selection& selection : selections)
            PacketTest(selection.filter, PacketTest::Reach::every_layer, {}).matches({});
        for (const std::string& warning : RuleSet::compile(settings, 0).warnings) log::warning("{}", warning);
        fmt::print(
            "{} is valid: mode {}, {} ports, {} worker threads. idslbctl doctor checks it against this "
            "host.\n",
            settings.path, mode_names.at(static_cast<size_t>(settings.mode)), settings.ports.size(),
            settings.suricata.workers());
        return 0;
    }
    run_appliance(std::move(settings),
                  {arguments.get("read"), arguments.get("write"), arguments.get("summary")});
    return 0;
}

}  // namespace
}  // namespace idslb

int main(int count, char** values) {
    return idslb::run_program("dpdk-ids-lb", [=] { return idslb::run(count, values); });
}
