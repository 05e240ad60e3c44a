#include "ctl/views.hpp"

#include <fmt/core.h>

#include "control/json.hpp"
#include "ctl/table.hpp"

namespace idslb {

void print_status(const Json& status) {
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
    for (const Json& advice : report.at("advice")) fmt::print("\nAdvice: {}\n", show(advice));
}

}  // namespace idslb
