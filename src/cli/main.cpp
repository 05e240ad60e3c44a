#include <fmt/core.h>

#include "api/commands.hpp"
#include "api/protocol.hpp"
#include "api/tenant_book.hpp"
#include "base/arguments.hpp"
#include "base/child.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/program.hpp"
#include "base/text.hpp"
#include "cli/address_file.hpp"
#include "cli/doctor/doctor.hpp"
#include "cli/doctor/init.hpp"
#include "cli/doctor/migration.hpp"
#include "cli/explain/explain.hpp"
#include "cli/packets.hpp"
#include "cli/request.hpp"
#include "cli/top.hpp"
#include "cli/views.hpp"
#include "config/settings.hpp"
#include "wire/lasting_wire.hpp"

namespace idslb {
namespace {

Json forward(const CommandInfo& command, const Arguments& arguments) {
    Json request{{"command", command.name}};
    if (arguments.words().size() > 1) request["operand"] = operand_of(arguments);
    for (const CommandOption& option : command_options) {
        if (option.is_sent && arguments.has(option.name)) request[option.name] = arguments.get(option.name);
    }
    const std::string name = appliance_name(arguments);
    const unsigned timeout = command.timeout_seconds;
    if (!arguments.has("file")) return ask_appliance(name, request, timeout);

    const AddressFile file(arguments);
    request.update({{"file", file.name}, {"addresses", file.count}});
    Json result = read_reply(send_request(name, request, timeout, file.memory), timeout);
    if (file.has_ports && command.name == "block")
        result["list_warnings"].push_back("every port is blocked: the ports in " + file.name +
                                          " are not used");
    return result;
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
    const Host host(arguments.get("root"));
    return arguments.has("from") ? migrate_config(host, arguments.get("from")) : suggest_config(host);
}

// The appliance passes these on itself, because later processes need them too. It gives one answer for all.
Json change_tenants(const std::string& name, const std::string& line, const Json& status) {
    const Json answer = ask_appliance(name, {{"command", "change-tenants"}, {"operand", line}});
    Json result{{"state", answer.at("return") == "OK" ? "ok" : "failed"}, {"instances", Json::array()}};
    for (const Json& process : status.at("instances")) {
        if (process.at("instance") != result["instances"].size()) break;
        result["instances"].push_back({{"instance", process["instance"]},
                                       {"return", answer["return"]},
                                       {"message", answer["message"]}});
    }
    return result;
}

// Suricata's own client knows each command's arguments.
Json suricatasc(const Arguments& arguments) {
    const std::string name = appliance_name(arguments);
    const Json status = ask_appliance(name, {{"command", "status"}});
    // An appliance from before the event log would refuse these two.
    if (status.contains("event_log") && !TenantBook::request_of(operand_of(arguments)).is_null())
        return change_tenants(name, operand_of(arguments), status);
    if (status.contains("event_log"))
        ask_appliance(name, {{"command", "note-suricatasc"}, {"operand", operand_of(arguments)}});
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

Json health(const Arguments& arguments) {
    const std::string name = appliance_name(arguments);
    try {
        return ask_appliance(name, {{"command", "health"}}, find_command("health")->timeout_seconds);
    } catch (const NoAppliance&) {
        Json of_wire = health_of_wire(name);
        if (of_wire.is_null()) throw;
        return of_wire;
    }
}

Json wire(const Arguments& arguments) {
    if (operand_of(arguments) != "cut") throw InputError("usage: idslbctl wire cut");
    const std::string name = appliance_name(arguments);
    if (geteuid() != 0) throw std::runtime_error("permission denied. Use sudo");
    if (!WireNotes(name).are_from_here())
        throw InputError(
            fmt::format("the wire of \"{}\" is in another network namespace. Run this there", name));
    Nftables nft;
    return {{"was_set_up", cut_wire(nft, name)}};
}

// The appliance carries out all the others.
Json result_of(const CommandInfo& command, const Arguments& arguments) {
    static const std::map<std::string_view, Json (*)(const Arguments&)> local{
        {"suricatasc", suricatasc}, {"query", query_recording}, {"capture", capture_live},
        {"explain", explain},       {"doctor", doctor},         {"init", init},
        {"top", sample_for_top},    {"health", health},         {"wire", wire}};
    return local.contains(command.name) ? local.at(command.name)(arguments) : forward(command, arguments);
}

void print_help(const Arguments& arguments) {
    fmt::print("Usage: idslbctl [--name N | --config F] COMMAND [--json]\n\nCommands:\n");
    for (const CommandInfo& command : commands) {
        if (!command.summary.empty())
            fmt::print("  {:<28}{}\n", fmt::format("{} {}", command.name, command.operand), command.summary);
    }
    fmt::print("\n{}\nFor one command: idslbctl COMMAND --help\n", arguments.help());
}

bool takes(const CommandInfo& command, std::string_view option) {
    return option == "name" || option == "config" || option == "json" ||
           std::ranges::count(split(command.options, ' '), option) != 0;
}

void print_help(const CommandInfo& command) {
    std::vector<Option> options;
    for (const CommandOption& option : command_options) {
        if (takes(command, split(option.name, ',').front()))
            options.push_back({option.name, option.value, option.help});
    }
    fmt::print("Usage: idslbctl {} [OPTIONS]\n\n{}: {}\n",
               trim(fmt::format("{} {}", command.name, command.operand)), command.name, command.summary);
    if (command.operand.find("FILTER") != std::string_view::npos)
        fmt::print("A FILTER has tcpdump's syntax; see pcap-filter(7).\n");
    fmt::print("\n{}\nExample: idslbctl {}\n", Arguments::help_for(options),
               trim(fmt::format("{} {}", command.name, command.example)));
}

const CommandInfo& command_of(const Arguments& arguments) {
    if (arguments.words().empty()) throw InputError("a command is required. See --help");
    const std::string& name = arguments.words().front();
    const CommandInfo* found = find_command(name);
    if (found == nullptr || found->summary.empty())
        throw InputError(fmt::format("there is no command \"{}\". See --help", name));
    if (arguments.has("help")) return *found;

    const bool has_file = arguments.has("file") && takes(*found, "file");
    if (has_file && arguments.words().size() > 1) throw InputError("give a filter or --file, not both");
    if (arguments.has("list-fields") && !has_file) throw InputError("--list-fields is for a --file");
    const bool has_operand = arguments.words().size() > 1 || has_file;
    if (found->operand.empty() ? has_operand : !has_operand && found->operand.front() != '[') {
        throw InputError(fmt::format("usage: idslbctl {} {}", name, found->operand));
    }
    for (const auto& [option, value] : arguments.given()) {
        if (!takes(*found, option)) throw InputError(fmt::format("{} takes no --{}", name, option));
    }
    if (arguments.has("name") && arguments.has("config"))
        throw InputError("give --name or --config, not both");
    return *found;
}

int carry_out(const CommandInfo& command, const Arguments& arguments) {
    if (command.name == "top" && !arguments.has("json") && isatty(STDOUT_FILENO) != 0 &&
        isatty(STDIN_FILENO) != 0)
        return show_top(appliance_name(arguments));
    const bool watches = arguments.has("watch");
    for (;; sleep_for(second)) {
        const Json result = result_of(command, arguments);
        if (arguments.has("json")) {
            fmt::print(arguments.get("write") == "-" ? stderr : stdout, "{}",
                       to_text(result, watches ? -1 : 2));
        } else {
            if (watches) fmt::print("{}", isatty(STDOUT_FILENO) != 0 ? "\033[H\033[2J" : "\n");
            print_result(command.name, result);
        }
        if (fflush(stdout) != 0) throw_errno("cannot write the result");
        const std::string state = result.value("state", "");
        if (!watches) return state == "failed" || (state == "degraded" && arguments.has("strict")) ? 1 : 0;
    }
}

int run(int count, const char* const* values) {
    std::vector<Option> options;
    options.reserve(command_options.size());
    for (const CommandOption& option : command_options)
        options.push_back({option.name, option.value, option.help});
    const Arguments arguments(count, values, options);
    if (arguments.has("help")) {
        arguments.words().empty() ? print_help(arguments) : print_help(command_of(arguments));
    } else if (arguments.has("version")) {
        fmt::print("idslbctl {}\n", IDSLB_VERSION);
    } else {
        return carry_out(command_of(arguments), arguments);
    }
    return 0;
}

}  // namespace
}  // namespace idslb

int main(int count, char** values) {
    return idslb::run_program("idslbctl", [=] { return idslb::run(count, values); });
}
