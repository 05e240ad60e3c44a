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

}  // namespace idslb
