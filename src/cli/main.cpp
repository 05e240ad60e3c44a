#include <fmt/core.h>

#include "api/protocol.hpp"
#include "base/arguments.hpp"
#include "base/child.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/program.hpp"
#include "base/text.hpp"
#include "cli/doctor/doctor.hpp"
#include "cli/doctor/init.hpp"
#include "cli/explain/explain.hpp"
#include "cli/packets.hpp"
#include "cli/request.hpp"
#include "cli/views.hpp"
#include "config/settings.hpp"

namespace idslb {
namespace {

struct Command {
    std::string name;
    std::string operand;               // empty if it takes none; in brackets if optional
    std::vector<std::string> options;  // besides --name, --config and --json
    std::string summary;
    Json (*run)(const Arguments&);
    void (*print)(const Json&);
};

constexpr unsigned patient = 0;

// For commands that the appliance carries out.
template <unsigned timeout_seconds = 30>
Json forward(const Arguments& arguments) {
    Json request{{"command", arguments.words().front()}};
    if (arguments.words().size() > 1) request["operand"] = operand_of(arguments);
    for (const char* option : {"for", "drain", "limit", "since"}) {
        if (arguments.has(option)) request[option] = arguments.get(option);
    }
    return ask_appliance(appliance_name(arguments), request, timeout_seconds);
}

Json explain(const Arguments& arguments) {
    constexpr unsigned default_workers = 8;
    const Settings settings = arguments.has("config") ? load_settings(arguments.get("config")) : Settings();
    unsigned workers = arguments.has("config") ? settings.suricata.workers() : default_workers;
    if (arguments.has("workers")) workers = parse_number<unsigned>(arguments.get("workers")).value_or(0);
    if (workers == 0 || workers > max_workers)
        throw InputError(fmt::format("--workers must be 1 to {}", max_workers));
    const auto limit = arguments.has("limit") ? parse_number<size_t>(arguments.get("limit")) : 10;
    if (!limit) throw InputError("--limit must be a number");
    return explain_capture(operand_of(arguments), settings, workers, *limit);
}

Json doctor(const Arguments& arguments) {
    if (!arguments.has("config"))
        throw InputError("doctor needs --config FILE. For a first one, run: idslbctl init");
    const Settings settings = load_settings(arguments.get("config"));
    return Doctor(settings, Host(arguments.get("root"))).examine();
}

Json init(const Arguments& arguments) {
    return suggest_config(Host(arguments.get("root")));
}

// Suricata's own client knows each command's arguments.
Json suricatasc(const Arguments& arguments) {
    const std::string name = appliance_name(arguments);
    const Json status = ask_appliance(name, {{"command", "status"}});
    Json result{{"state", "ok"}, {"instances", Json::array()}};
    for (const Json& process : status.at("instances")) {
        const unsigned instance = process.at("instance");
        if (instance != result["instances"].size()) break;  // the rest are starting or draining
        const auto text = output_of({"suricatasc", "-c", operand_of(arguments),
                                     fmt::format("{}/suricata-{}.sock", runtime_path(name), instance)});
        Json answer = Json::parse(text.value_or(""), nullptr, false);
        if (!answer.is_object())
            answer = {{"return", "NOK"},
                      {"message",
                       "no answer. Is the command right, are you root, and is unix-command enabled in "
                       "suricata.yaml?"}};
        if (answer.value("return", "") != "OK") result["state"] = "failed";
        result["instances"].push_back(
            {{"instance", instance}, {"return", answer["return"]}, {"message", answer["message"]}});
    }
    return result;
}

const std::vector<Command>& commands() {
    static const std::vector<Command> all{
        {"status", "", {"watch"}, "am I losing packets, where, and what do I do?", forward, print_status},
        {"health", "", {}, "exit status 0 while the wire carries traffic", forward<2>, print_health},
        {"flows", "[FILTER]", {"limit"}, "tracked flows, heaviest first", forward, print_flows},
        {"drops",
         "[FILTER]",
         {"since", "limit"},
         "recent drops, with their cause and signature or rule",
         forward,
         print_drops},
        {"bypass", "FILTER", {"for"}, "keep these flows from Suricata", forward, print_order},
        {"block", "FILTER", {"for"}, "drop these flows", forward, print_order},
        {"release", "FILTER", {"for"}, "undo a block or a bypass, Suricata's too", forward, print_order},
        {"enforce",
         "off|on",
         {"for"},
         "off: forward everything, and count what would be dropped",
         forward,
         print_enforcement},
        {"reload", "", {}, "apply sensor.toml again", forward<patient>, print_reload},
        {"reload-rules", "", {}, "have every Suricata reload its rules", forward<patient>, print_rule_reload},
        {"restart-workers",
         "[INSTANCE]",
         {"drain"},
         "replace Suricata without losing a connection",
         forward<patient>,
         print_restart},
        {"reopen-logs", "", {}, "for logrotate", forward, print_reopening},
        {"suricatasc",
         "CMD",
         {},
         "a Suricata socket command, on every instance",
         suricatasc,
         print_suricata_answers},
        {"query",
         "[FILTER]",
         {"eve", "from", "to", "inner", "write"},
         "packets from the recording, to -w OUT",
         query_recording,
         print_packet_count},
        {"capture",
         "[FILTER]",
         {"inner", "write"},
         "live packets, to -w OUT",
         capture_live,
         print_packet_count},
        {"explain",
         "CAPTURE",
         {"workers", "limit"},
         "offline: how traffic would be spread, and what rules would take",
         explain,
         print_explanation},
        {"doctor", "", {"root"}, "check this host for a config", doctor, print_findings},
        {"init", "", {"root"}, "print a sensor.toml for this host", init, print_config},
    };
    return all;
}

void print_help(const Arguments& arguments) {
    fmt::print("Usage: idslbctl [--name N | --config F] COMMAND [--json]\n\nCommands:\n");
    for (const Command& command : commands())
        fmt::print("  {:<28}{}\n", command.name + " " + command.operand, command.summary);
    fmt::print("\n{}", arguments.help());
}

const Command& find_command(const Arguments& arguments) {
    if (arguments.words().empty()) throw InputError("a command is required. See --help");
    const std::string& name = arguments.words().front();
    const auto found = std::ranges::find(commands(), name, &Command::name);
    if (found == commands().end())
        throw InputError(fmt::format("there is no command \"{}\". See --help", name));

    const bool has_operand = arguments.words().size() > 1;
    if (found->operand.empty() ? has_operand : !has_operand && found->operand.front() != '[') {
        throw InputError(fmt::format("usage: idslbctl {} {}", name, found->operand));
    }
    for (const auto& [option, value] : arguments.given()) {
        const bool common = option == "name" || option == "config" || option == "json";
        if (!common && std::ranges::count(found->options, option) == 0)
            throw InputError(fmt::format("{} takes no --{}", name, option));
    }
    if (arguments.has("name") && arguments.has("config"))
        throw InputError("give --name or --config, not both");
    return *found;
}

int carry_out(const Command& command, const Arguments& arguments) {
    const bool watches = arguments.has("watch");
    for (;; sleep_for(second)) {
        const Json result = command.run(arguments);
        if (arguments.has("json")) {
            fmt::print(arguments.get("write") == "-" ? stderr : stdout, "{}",
                       to_text(result, watches ? -1 : 2));
        } else {
            if (watches) fmt::print("{}", isatty(STDOUT_FILENO) != 0 ? "\033[H\033[2J" : "\n");
            command.print(result);
        }
        if (fflush(stdout) != 0) throw_errno("cannot write the result");
        if (!watches) return result.value("state", "") == "failed" ? 1 : 0;
    }
}

int run(int count, const char* const* values) {
    const Arguments arguments(
        count, values,
        {{"name,n", "N", "the appliance's name (default: default)"},
         {"config,c", "F", "take the name, or for explain the settings, from this file"},
         {"workers", "N", "explain: worker threads (default: the config's, or 8)"},
         {"for", "T", "also act on new flows, or switch back, for a time such as 10m"},
         {"drain", "T", "restart-workers: how long old processes may finish (default: 10m)"},
         {"limit", "N", "how many flows to list (default: 100, or 10 for explain)"},
         {"write,w", "OUT", "the pcapng file to write, or - for standard output"},
         {"eve", nullptr, "query: the flow of the eve.json line on standard input"},
         {"from", "T", "query: RFC 3339, an eve timestamp, or \"10m ago\""},
         {"to", "T", "query: the same"},
         {"inner", nullptr, "match under tags and inside tunnels, in both directions"},
         {"watch", nullptr, "status: refresh every second"},
         {"since", "T", "drops: a time such as 10m"},
         {"root", "FOLDER", "doctor, init: read sys/ and proc/ under this folder"},
         {"json", nullptr, "print JSON"},
         {"version", nullptr, "print the version"},
         {"help,h", nullptr, "print this text"}});
    if (arguments.has("help")) {
        print_help(arguments);
    } else if (arguments.has("version")) {
        fmt::print("idslbctl {}\n", IDSLB_VERSION);
    } else {
        return carry_out(find_command(arguments), arguments);
    }
    return 0;
}

}  // namespace
}  // namespace idslb

int main(int count, char** values) {
    return idslb::run_program("idslbctl", [=] { return idslb::run(count, values); });
}
