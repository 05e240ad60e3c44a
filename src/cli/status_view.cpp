// idslbctl status, for people: am I losing packets, where, and what do I do?

#include <fmt/core.h>

#include <map>

#include "api/advice.hpp"
#include "base/json.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/views.hpp"

namespace idslb {

namespace {

bool has_mostly_bad_frames(const Json& ports) {
    int64_t balance = 0;
    for (const Json& port : ports)
        balance += port.at("rx_errors").get<int64_t>() - port.at("rx_missed").get<int64_t>();
    return balance > 0;
}

void print_losses(const Json& status) {
    const std::map<std::string, std::string> remedies{
        {"nic", has_mostly_bad_frames(status.at("ports"))
                    ? "bad frames, or past a NIC's mtu; on a kernel interface, super-packets past 64 KiB"
                    : "add RX cores, raise rx_descriptors, or run idslbctl doctor"},
        {"mempool", "remove dpdk.mempool_size"},
        {"ring", "add RX or TX cores"},
        {"worker_full", "add workers or bypass more; see idslbctl flows"},
        {"worker_away", "see the log, and the instance's console under suricata.log_dir"},
        {"malformed", "check the ports' mtu and balance.fragment_packets"},
        {"tx", "the outgoing link is down, is slower than the incoming, or has too small an MTU"}};
    const Json& recent = status.at("recent");
    Json rows = Json::array();
    for (const auto& [place, total] : status.at("losses").items()) {
        const Json& lately = recent.at("losses").at(place);
        if (total != 0)
            rows.push_back({{"place", place},
                            {"lately", lately},
                            {"in_all", total},
                            {"remedy", lately != 0 && remedies.contains(place) ? remedies.at(place) : ""}});
    }
    if (rows.empty())
        fmt::print("\nNo packet was lost or missed: not in a NIC, the mempool, a ring, a worker or TX.\n");
    print_section("Lost or missed", rows, {"place", "lately", "in_all", "remedy"});
}

void print_unread(const Json& status) {
    const Json unread = status.value("unread", Json::object());
    if (unread.value("packets", uint64_t{0}) != 0)
        fmt::print("\nUnread by Suricata: {}% of the payload lately; {} bytes in all, in these packets: {}\n",
                   show(status.at("recent").at("unread_percent")), show(unread.at("bytes")),
                   list_counts(unread.at("reasons")));
    const std::string drops = list_counts(status.value("memcap_drops", Json::object()));
    if (!drops.empty()) fmt::print("\nDropped by Suricata at a memcap: {}\n", drops);
}

// A long list is cut down to the workers that need a look.
void print_workers(const Json& status) {
    constexpr size_t most = 8;
    std::vector<Json> workers = status.at("workers");
    if (workers.size() > most) {
        std::ranges::stable_sort(workers, std::greater(), [](const Json& worker) {
            return std::pair(worker.at("state") != "ready", worker.value("busy_percent", 0.0));
        });
        workers.resize(most);
    }
    for (Json& worker : workers) {
        for (const Json& instance : status.at("instances")) {
            if (instance.at("pid") == worker.at("pid"))
                worker.update(
                    {{"rules", instance.at("rules_loaded")}, {"failed", instance.at("rules_failed")}});
        }
        worker["busy%"] = worker.value("busy_percent", Json());
        worker["per_second"] = worker.value("packets_per_second", Json());
        worker["rate"] = format_bit_rate(worker.value("bits_per_second", 0.0));
    }
    const size_t all = status.at("workers").size();
    print_section(fmt::format("Workers{}, skew {}", all > most ? fmt::format(" ({} of {})", most, all) : "",
                              show(status.at("recent").at("worker_skew"))),
                  workers,
                  {"instance", "thread", "pid", "state", "rules", "failed", "busy%", "rate", "per_second",
                   "packets", "missed", "in_flight"});
}

void print_fast_lane(const Json& lane) {
    using Names = std::vector<std::string>;
    constexpr size_t max_rows = 5;
    const Json& held = lane.at("held_back");
    const Names barring = lane.value("barring_outputs", Names());
    const Names per_packet = lane.value("per_packet_outputs", Names());
    if (lane.at("bytes") == 0 && held.empty() && barring.empty()) return;
    const bool verifies = lane.at("setting") == "verify";
    fmt::print("\nFast lane ({}): {:.1f}% of the inspected bytes, in {} packets{}\n",
               show(lane.at("setting")), 100 * lane.at("share").get<double>(), show(lane.at("packets")),
               verifies ? fmt::format("; {} mismatches", show(lane.at("mismatches"))) : "");
    if (!barring.empty()) fmt::print("Outputs that keep every packet off it: {}\n", join(barring, ", "));
    if (!per_packet.empty())
        fmt::print("Outputs that it calls for every packet: {}\n", join(per_packet, ", "));
    print_section("Held back from it",
                  Json(held.begin(), held.begin() + static_cast<long>(std::min(held.size(), max_rows))),
                  {"reason", "sid", "bytes"});
}

void print_extras(const Json& status) {
    Json nics = Json::array();
    for (const Json& port : status.at("ports")) {
        if (!port.contains("hardware")) continue;
        nics.push_back(port["hardware"]);
        nics.back()["port"] = port["name"];
    }
    Json copies = status.at("mirrors");
    if (status.contains("record"))
        copies.insert(copies.begin(), status["record"])->emplace("name", "(recorder)");
    print_section("In the NICs", nics, {"port", "rules", "refused", "dropped", "forwarded", "abilities"});
    print_section("Rules", status.at("rules"), {"name", "action", "where", "hits", "packets", "bytes"});
    constexpr long max_orders = 8;
    const Json& orders = status.at("orders");
    const size_t in_force = status.value("orders_in_force", orders.size());
    print_section(in_force > max_orders ? fmt::format("The latest of {} orders", in_force) : "Orders",
                  Json(orders.begin(), orders.begin() + std::min(std::ssize(orders), max_orders)),
                  {"name", "action", "seconds_left", "hits", "packets", "bytes"});
    const Json allowances = status.value("allowances", Json::array());
    print_section(std::ssize(allowances) > max_orders
                      ? fmt::format("The latest of {} allowed signatures", allowances.size())
                      : "Allowed signatures",
                  Json(allowances.begin(), allowances.begin() + std::min(std::ssize(allowances), max_orders)),
                  {"signature_id", "seconds_left", "filter"});
    print_section("Copies", copies, {"name", "packets", "missed"});
}

}  // namespace

void print_status(const Json& status) {
    for (const Json& problem : status.at("health").at("problems")) fmt::print("!! {}\n", show(problem));
    const auto unenforced = status.at("events").value("unenforced", uint64_t{0});
    if (const auto count = status.at("enforce").at("would_drop").get<uint64_t>() - unenforced; count != 0)
        fmt::print("!! {} packets passed only because enforcement was off\n", show(count));
    if (unenforced != 0)
        fmt::print("!! {} packets matched a block rule, which is unenforced outside ips\n", show(unenforced));
    const Json wrapped = status.value("not_unwrapped", Json::object());
    for (const auto& [tunnel, packets] : wrapped.items()) {
        if (packets != 0) fmt::print("!! {}\n", advice_to_unwrap(tunnel, packets));
    }
    if (const auto packets = status.at("events").value("wrapped_fragments", uint64_t{0}); packets != 0)
        fmt::print("!! {}\n", advice_on_wrapped_fragments(packets));

    const Json& recent = status.at("recent");
    std::string busy;
    for (const Json& core : status.at("cores")) busy += fmt::format(" {}%", show(core.at("busy_percent")));
    fmt::print("{}: {}, {}, up {} s, {} packets, {} flows\n", show(status.at("name")),
               show(status.at("mode")), show(status.at("health").at("state")),
               show(status.at("uptime_seconds")), show(status.at("received")),
               show(status.at("flows").at("tracked")));
    fmt::print("Lately: {}, {} packets/s, {}% bypassed; verdicts in {} us (p99 {}); cores busy{}\n",
               format_bit_rate(recent.value("bits_per_second", 0.0)), show(recent.at("packets_per_second")),
               show(recent.at("bypassed_percent")), show(recent.at("verdict_microseconds").at("p50")),
               show(recent.at("verdict_microseconds").at("p99")), busy);
    for (const std::string& line : lines_of_headroom(status)) fmt::print("{}\n", line);
    print_losses(status);
    print_unread(status);

    Json outcomes = Json::array();
    for (const auto& [name, packets] : status.at("outcomes").items()) {
        if (packets != 0)
            outcomes.push_back({{"outcome", name},
                                {"packets", packets},
                                {"bytes", status.value("outcome_bytes", Json::object()).value(name, Json())},
                                {"causes", list_counts(status.at("causes").value(name, Json::object()))}});
    }
    print_section("Outcomes", outcomes, {"outcome", "packets", "bytes", "causes"});
    Json ports = status.at("ports");
    for (Json& port : ports) {
        port.update({{"in", format_bit_rate(port.value("rx_bits_per_second", 0.0))},
                     {"out", format_bit_rate(port.value("tx_bits_per_second", 0.0))}});
    }
    print_section("Ports", ports,
                  {"name", "up", "mtu", "in", "out", "received", "transmitted", "rx_missed", "rx_errors"});
    print_workers(status);
    if (status.contains("fast_lane")) print_fast_lane(status["fast_lane"]);
    print_extras(status);
}

}  // namespace idslb
