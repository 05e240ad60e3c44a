#include "cli/order_views.hpp"

#include <fmt/core.h>

#include "base/json.hpp"
#include "base/table.hpp"

namespace idslb {
namespace {

std::string subject_of(const Json& order) {
    if (order.contains("file"))
        return fmt::format("({} addresses from {})", show(order.at("addresses")), show(order["file"]));
    if (order.contains("from")) return fmt::format("(from {})", show(order["from"]));
    if (order.at("action") == "drain") return order.at("until").is_null() ? "(until resume)" : "";
    if (order.at("until").is_null()) return "(until enforce on, a clean stop or a reboot)";
    return order.at("filter").is_null() ? "" : order.at("filter").get<std::string>();
}

}  // namespace

void print_ending(const Json& result) {
    if (result.contains("ended")) {
        const Json& order = result["ended"];
        const std::string sid =
            order.contains("signature_id") ? fmt::format(" sid {} for", show(order["signature_id"])) : "";
        fmt::print("Ended the order to {}{} \"{}\", which was to last until {}.\n", show(order.at("action")),
                   sid, show(order.at("filter")), show(order.at("until")));
    }
    if (result.contains("warning")) fmt::print("Warning: {}\n", show(result["warning"]));
}

void print_order(const Json& result) {
    const std::string new_flows =
        !result.at("for").is_null() ? "New flows follow for " + show(result.at("for")) + "."
        : result.contains("ended")  ? "New flows follow the rules again."
                                    : "New flows are not affected; add --for to cover them.";
    const std::string addresses =
        result.contains("addresses") ? show(result["addresses"]) + " addresses and networks, " : "";
    fmt::print("{}: {}{} tracked flows changed. {}\n", show(result.at("action")), addresses,
               show(result.at("flows")), new_flows);
    if (const uint64_t waiting = result.value("in_tunnels", uint64_t{0}); waiting != 0)
        fmt::print("{} flows in tunnels will be matched at their next packet.\n", waiting);
    print_ending(result);
    for (const Json& warning : result.value("list_warnings", Json::array()))
        fmt::print("Warning: {}\n", show(warning));
    if (result.at("action") == "release" && !result.at("for").is_null())
        fmt::print(
            "Warning: until then, most attacks in these flows pass, even those that Suricata alerts on.\n");
}

void print_allowance(const Json& result) {
    fmt::print(
        "allow: for {}, sid {} alerts and does not drop these flows. {} that it had blocked are freed.\n",
        show(result.at("for")), show(result.at("signature_id")), show(result.at("flows")));
    print_ending(result);
    if (result.at("is_loaded") == false)
        fmt::print(
            "Warning: Suricata has no signature with that sid. idslbctl drops shows those that drop.\n");
}

void print_unblocking(const Json& result) {
    if (result.contains("addresses"))
        fmt::print("unblock: {} blocked addresses and networks were ended or made smaller.\n",
                   show(result["addresses"]));
    print_ending(result);
}

void print_enforcement(const Json& result) {
    fmt::print("{}{}\n",
               result.at("enforcing") == true ? "Enforcement is on"
                                              : "ENFORCEMENT IS OFF: every packet is forwarded",
               result.at("for").is_null() ? "." : ", for " + show(result.at("for")) + ".");
    print_ending(result);
}

void print_drain(const Json& result) {
    if (result.at("drained") == false) {
        fmt::print("The links are being raised.\n");
    } else if (result.at("for").is_null()) {
        fmt::print("The links are down, also after a restart, until: idslbctl resume\n");
    } else {
        fmt::print("The links are down for {}.\n", show(result.at("for")));
    }
    print_ending(result);
}

void print_orders(const Json& listing) {
    Json rows = listing.at("orders");
    std::vector<std::string> columns{"action", "until", "seconds_left", "filter"};
    if (std::ranges::any_of(rows, [](const Json& row) { return row.contains("signature_id"); }))
        columns.insert(columns.end() - 1, "signature_id");
    for (Json& row : rows) {
        const std::string subject = subject_of(row);
        row["filter"] = subject.empty() ? Json() : Json(subject);
    }
    fmt::print("{} orders are in force.\n", show(listing.at("matching")));
    print_section("The latest " + std::to_string(rows.size()), rows, columns);
}

}  // namespace idslb
