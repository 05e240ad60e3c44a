#include "ctl/views.hpp"

#include <fmt/core.h>

#include "control/json.hpp"
#include "ctl/table.hpp"

namespace idslb {

void print_status(const Json& status) {
    for (const Json& problem : status.at("health").at("problems")) fmt::print("!! {}\n", show(problem));
    if (const Json& count = status.at("enforce").at("would_drop"); count != 0)
        fmt::print("!! {} packets passed only because enforcement was off\n", show(count));
    fmt::print("{}: {}, up {} s, {} packets received, {} in flight, {} flows\n\n", show(status.at("name")),
               show(status.at("mode")), show(status.at("uptime_seconds")), show(status.at("received")),
               show(status.at("in_flight")), show(status.at("flows").at("tracked")));
    Json outcomes = Json::array();
    for (const auto& [name, packets] : status.at("outcomes").items()) {
        outcomes.push_back({{"outcome", name},
                            {"packets", packets},
                            {"causes", list_counts(status.at("causes").value(name, Json::object()))}});
    }
    print_table(outcomes, {"outcome", "packets", "causes"});
    fmt::print("\n");
    print_table(status.at("ports"),
                {"name", "device", "up", "mtu", "received", "transmitted", "rx_missed", "rx_errors"});
    fmt::print("\n");
    print_table(status.at("workers"), {"instance", "thread", "pid", "state", "packets", "missed", "loans"});
    fmt::print("\n");
    print_table(status.at("instances"),
                {"instance", "pid", "state", "rules_loaded", "rules_failed", "restarts"});

    Json nics = Json::array();
    for (const Json& port : status.at("ports")) {
        if (!port.contains("hardware")) continue;
        nics.push_back(port["hardware"]);
        nics.back()["port"] = port["name"];
    }
    print_section("In the NICs", nics, {"port", "rules", "refused", "dropped", "forwarded", "abilities"});
    print_section("Rules", status.at("rules"), {"name", "action", "where", "hits", "packets", "bytes"});
    print_section("Orders", status.at("orders"),
                  {"name", "action", "seconds_left", "hits", "packets", "bytes"});
}

void print_health(const Json& health) {
    fmt::print("{}\n", show(health.at("state")));
    for (const Json& problem : health.at("problems")) fmt::print("  {}\n", show(problem));
}

void print_flows(const Json& listing) {
    fmt::print("{} flows match.\n", show(listing.at("matching")));
    print_section("The heaviest " + std::to_string(listing.at("flows").size()), listing.at("flows"),
                  {"proto", "src_ip", "src_port", "dest_ip", "dest_port", "vlan", "packets", "bytes", "state",
                   "cause", "rule", "instance", "thread"});
}

void print_order(const Json& result) {
    fmt::print("{}: {} tracked flows changed. {}\n", show(result.at("action")), show(result.at("flows")),
               result.at("for").is_null() ? "New flows are not affected; add --for to cover them."
                                          : "New flows follow for " + show(result.at("for")) + ".");
}

void print_enforcement(const Json& result) {
    fmt::print("{}{}\n",
               result.at("enforcing") == true ? "Enforcement is on"
                                              : "ENFORCEMENT IS OFF: every packet is forwarded",
               result.at("for").is_null() ? "." : ", for " + show(result.at("for")) + ".");
}

void print_reload(const Json& result) {
    fmt::print("Reloaded: {} rules, {} instances.\n", show(result.at("rules")), show(result.at("instances")));
    for (const Json& name : result.at("needs_restart"))
        fmt::print("Left as it was, because it needs a restart: {}\n", show(name));
    for (const Json& warning : result.at("warnings")) fmt::print("Warning: {}\n", show(warning));
}

void print_rule_reload(const Json& result) {
    print_table(result.at("instances"), {"instance", "rules_loaded", "rules_failed"});
}

void print_restart(const Json& result) {
    print_table(result.at("instances"),
                {"instance", "old_pid", "pid", "rules_loaded", "rules_failed", "outlasted"});
}

void print_packet_count(const Json& result) {
    fmt::print(stderr, "{} packets\n", show(result.at("packets")));
}

void print_explanation(const Json& report) {
    fmt::print("{} packets, {} bytes, {} flows; key {}, seed {}\nLayers: {}\n", show(report.at("packets")),
               show(report.at("bytes")), show(report.at("flows")), show(report.at("key")),
               show(report.at("seed")), list_counts(report.at("layers")));
    if (!report.at("malformed").empty()) fmt::print("Malformed: {}\n", list_counts(report.at("malformed")));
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

}  // namespace idslb
