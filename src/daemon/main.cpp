#include <rte_version.h>

#include <csignal>

#include "base/arguments.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/program.hpp"
#include "daemon/bypass_switch.hpp"
#include "daemon/config_check.hpp"
#include "daemon/host_check.hpp"
#include "daemon/run.hpp"
#include "daemon/wire/kernel_wire.hpp"
#include "dpdk/port_factory.hpp"
#include "idslb/abi.h"

namespace idslb {
namespace {

constexpr const char* usage = R"(Feeds Suricata from DPDK ports, as an IDS or an inline IPS.

Usage:
  dpdk-ids-lb --config sensor.toml [--summary FILE]
  dpdk-ids-lb --config sensor.toml --check [--json]
  dpdk-ids-lb --config sensor.toml --read IN [--write OUT] [--summary FILE]

{}
Exit status: 0 done, 1 failed while running, 2 bad usage, config or input.
)";

int run(int count, const char* const* values) {
    const Arguments arguments(
        count, values,
        {{"config,c", "FILE", "the sensor.toml to use"},
         {"check", nullptr, "check the config and exit; needs no root"},
         {"json", nullptr, "with --check: print errors, warnings and whether a reload would do"},
         {"check-host", nullptr,
          "list what would stop a start on this host, as JSON; idslbctl doctor runs it"},
         {"read,r", "IN", "replay a pcap or pcapng file in place of the ports"},
         {"write,w", "OUT", "with --read: save what would have been forwarded"},
         {"summary", "FILE", "write the status document here at exit"},
         {"engage-bypass", nullptr, "run the config's command that engages the bypass switch, and exit"},
         {"lower-links", nullptr, "lower the links that inline NICs keep up after a crash, and exit"},
         {"forward-wire", nullptr, "with appliance_down = \"pass\": have the kernel forward, and exit"},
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
    if (arguments.has("json") && !arguments.has("check")) throw InputError("--json goes with --check");
    if (arguments.has("verbose")) log::show_debug();

    const std::string path = arguments.get("config");
    if (arguments.has("engage-bypass") || arguments.has("lower-links")) {
        // These follow a stop or a crash, and the appliance may have run on the copy.
        const Settings settings = ConfigFile::read_or_fall_back(path, LastGood::of_configs()).settings;
        const std::vector<std::string>& command = settings.failure.bypass_switch.engage;
        if (arguments.has("engage-bypass"))
            return command.empty() || BypassSwitch::run(command, "engaged").empty() ? 0 : 1;
        lower_inline_links(settings);
        return 0;
    }
    if (arguments.has("forward-wire")) {
        const Settings settings = config_for_start(path).settings;
        KernelWire(settings).begin_without_appliance();
        return 0;
    }
    if (arguments.has("check")) return check_config(path, arguments.has("json"));
    if (arguments.has("check-host")) {
        fmt::print("{}", to_text(check_host(load_settings(path))));
        return 0;
    }

    // Until the run takes them over. What they would reload has yet to be read.
    for (const int signal : {SIGHUP, SIGUSR2}) std::signal(signal, SIG_IGN);
    ConfigFile config = arguments.has("read") ? ConfigFile::read(path) : config_for_start(path);
    if (config.settings.json_logs) log::use_json();
    if (!config.refusal.empty()) log::warning("{}. Starting from the last good copy", config.refusal);
    for (const std::string& warning : config.settings.warnings) log::warning("{}", warning);
    run_appliance(std::move(config),
                  {arguments.get("read"), arguments.get("write"), arguments.get("summary")});
    return 0;
}

}  // namespace
}  // namespace idslb

int main(int count, char** values) {
    return idslb::run_program("dpdk-ids-lb", [=] { return idslb::run(count, values); });
}
