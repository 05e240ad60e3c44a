#include "cli/views.hpp"

#include <fmt/core.h>

#include <map>

#include "base/json.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "cli/order_views.hpp"
#include "cli/top.hpp"

namespace idslb {

namespace {

void note_failed_rules(const Json& result) {
    if (std::ranges::any_of(result.at("instances"),
                            [](const Json& each) { return each.at("rules_failed") != 0; }))
        fmt::print(
            "Warning: the rules that failed are not in force. Each instance's console log says why.\n");
}

void print_health(const Json& health) {
    fmt::print("{}\n", show(health.at("state")));
    for (const Json& problem : health.at("problems")) fmt::print("  {}\n", show(problem));
}

void print_cut(const Json& result) {
    fmt::print("{}\n", result.at("was_set_up") == true
                           ? "The kernel will not forward until the appliance or the host starts again."
                           : "The kernel was not set up to forward for this appliance.");
}

void print_flows(const Json& listing) {
    fmt::print("{} flows match.\n", show(listing.at("matching")));
    print_section("The heaviest " + std::to_string(listing.at("flows").size()), listing.at("flows"),
                  {"proto", "src_ip", "src_port", "dest_ip", "dest_port", "vlan", "packets", "bytes", "state",
                   "cause", "unread", "rule", "instance", "thread"});
}

void print_drops(const Json& listing) {
    fmt::print("{} recent drops match.\n", show(listing.at("matching")));
    if (listing.at("enforcing") == false)
        fmt::print("Enforcement is off: new ones are forwarded all the same.\n");
    print_section("The latest " + std::to_string(listing.at("drops").size()), listing.at("drops"),
                  {"last", "proto", "src_ip", "src_port", "dest_ip", "dest_port", "vlan", "packets",
                   "outcome", "cause", "instance", "signature_id", "rule"});
    std::vector<std::string> cures;
    for (const Json& drop : listing.at("drops")) {
        const Json command = drop.value("command", Json());
        if (command.is_string() && std::ranges::count(cures, show(command)) == 0)
            cures.push_back(show(command));
    }
    if (!cures.empty())
        fmt::print("\nFor a false positive, this has the signature alert and not drop:\n{}\n",
                   join(cures, "\n"));
}

void print_reopening(const Json& result) {
    fmt::print("Told {} processes to reopen their logs.\n", show(result.at("processes")));
}

void print_suricata_answers(const Json& result) {
    for (const Json& answer : result.at("instances"))
        fmt::print("instance {}: {} {}", show(answer.at("instance")), show(answer.at("return")),
                   to_text(answer.at("message")));
}

void print_findings(const Json& report) {
    for (const Json& finding : report.at("findings"))
        fmt::print("{} ({}): {}\n    {}\n", show(finding.at("level")), show(finding.at("check")),
                   show(finding.at("problem")), show(finding.at("remedy")));
    if (report.at("findings").empty()) fmt::print("Found nothing amiss.\n");
}

void print_config(const Json& result) {
    fmt::print("{}", result.at("config").get<std::string>());
}

void print_reload(const Json& result) {
    fmt::print("Reloaded the config: {} [[rule]] entries, {} instances.\n", show(result.at("rules")),
               show(result.at("instances")));
    for (const Json& name : result.at("needs_restart"))
        fmt::print("Left as it was, because it needs a restart: {}\n", show(name));
    for (const Json& warning : result.at("warnings")) fmt::print("Warning: {}\n", show(warning));
}

void print_rule_reload(const Json& result) {
    print_table(result.at("instances"), {"instance", "rules_loaded", "rules_failed"});
    note_failed_rules(result);
}

void print_restart(const Json& result) {
    print_table(result.at("instances"),
                {"instance", "old_pid", "pid", "rules_loaded", "rules_failed", "outlasted"});
    note_failed_rules(result);
}

void print_packet_count(const Json& result) {
    fmt::print(stderr, "{} packets\n", show(result.at("packets")));
}

void print_explanation(const Json& report) {
    fmt::print("{} packets, {} bytes, {} flows; key {}, seed {}\nLayers: {}\n", show(report.at("packets")),
               show(report.at("bytes")), show(report.at("flows")), show(report.at("key")),
               show(report.at("seed")), list_counts(report.at("layers")));
    if (!report.at("malformed").empty()) fmt::print("Malformed: {}\n", list_counts(report.at("malformed")));
    if (const Json& duplicates = report.at("duplicates"); duplicates.at("packets") != 0)
        fmt::print("Duplicates: {} packets, {}%{}\n", show(duplicates.at("packets")),
                   show(duplicates.at("percent")),
                   duplicates.at("removed") == true ? ", left out of these figures" : "");
    fmt::print("\n");
    print_table(report.at("workers"), {"worker", "packets", "bytes", "percent"});
    const std::vector<std::string> columns{"proto", "src_ip",  "src_port", "dest_ip", "dest_port",
                                           "vlan",  "packets", "bytes",    "worker"};
    print_section("Heaviest flows", report.at("heaviest"), columns);
    const Json& one_way = report.at("one_direction");
    print_section(show(one_way.at("flows")) + " flows in one direction only", one_way.at("heaviest"),
                  columns);
    print_section("What each rule would take", report.at("rules"),
                  {"name", "action", "flows", "packets", "bytes", "percent"});
    print_section("Server names that a bypass would save most on",
                  report.at("suggestions").at("server_names"), {"name", "flows", "bytes", "percent"});
    print_section("Ports that a bypass would save most on", report.at("suggestions").at("ports"),
                  {"filter", "flows", "bytes", "percent"});
    for (const Json& advice : report.at("advice")) fmt::print("\nAdvice: {}\n", show(advice));
}

}  // namespace

void print_result(std::string_view command, const Json& result) {
    static const std::map<std::string_view, void (*)(const Json&)> views{
        {"status", print_status},
        {"health", print_health},
        {"wire", print_cut},
        {"flows", print_flows},
        {"drops", print_drops},
        {"trace", print_trace},
        {"bypass", print_order},
        {"block", print_order},
        {"release", print_order},
        {"unblock", print_unblocking},
        {"allow", print_allowance},
        {"disallow", print_ending},
        {"orders", print_orders},
        {"top", print_top},
        {"enforce", print_enforcement},
        {"drain", print_drain},
        {"resume", print_drain},
        {"reload", print_reload},
        {"reload-rules", print_rule_reload},
        {"restart-workers", print_restart},
        {"reopen-logs", print_reopening},
        {"suricatasc", print_suricata_answers},
        {"query", print_packet_count},
        {"capture", print_packet_count},
        {"explain", print_explanation},
        {"doctor", print_findings},
        {"init", print_config}};
    if (views.contains(command)) return views.at(command)(result);
    for (const auto& [key, value] : result.items()) fmt::print("{}: {}\n", key, show(value));
}

}  // namespace idslb
