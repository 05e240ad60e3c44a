// What idslbctl top shows. Columns are listed by their worth, and those that do not fit are left out.

#include <fmt/core.h>

#include "base/json.hpp"
#include "base/table.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "cli/top.hpp"
#include "cli/views.hpp"

namespace idslb {
namespace {

using Lines = std::vector<std::string>;

std::string rate_of(const Json& holder, const char* key) {
    return fmt::format("{:>12}", format_bit_rate(holder.value(key, 0.0)));
}

Lines summary_of(const Json& status, size_t width) {
    const Json& recent = status.at("recent");
    const Json& lane = status.at("fast_lane");
    std::vector<std::string> outcomes;
    for (const auto& [name, rate] : recent.at("outcome_bits_per_second").items()) {
        if (rate != 0) outcomes.push_back(name + " " + format_bit_rate(rate));
    }
    double busiest = 0;
    for (const Json& core : status.at("cores")) busiest = std::max(busiest, core.value("busy_percent", 0.0));
    const std::string lost = list_counts(recent.at("losses"));
    Lines lines{fmt::format("{}: {}, {}, {:.0f} packets/s, {} flows, {}; q quits", show(status.at("name")),
                            show(status.at("health").at("state")),
                            format_bit_rate(recent.at("bits_per_second")),
                            recent.at("packets_per_second").get<double>(),
                            show(status.at("flows").at("tracked")), show(status.at("mode")))};
    for (const Json& problem : status.at("health").at("problems")) {
        if (lines.size() < 3) lines.push_back("!! " + show(problem));
    }
    std::ranges::move(lines_of_headroom(status, width), std::back_inserter(lines));
    lines.push_back("Lost lately: " + (lost.empty() ? "nothing" : lost));
    if (const double unread = recent.value("unread_percent", 0.0); unread != 0)
        lines.push_back(fmt::format("Unread lately: {}% of the payload; packets so far: {}", unread,
                                    list_counts(status.at("unread").at("reasons"))));
    lines.push_back(fmt::format("Fast lane: {:.0f}% of the inspected bytes; busiest core {:.0f}%",
                                100 * lane.at("share").get<double>(), busiest));
    lines.push_back("Outcomes: " + (outcomes.empty() ? "no traffic" : join(outcomes, ", ")));
    return lines;
}

Lines ports_of(const Json& status, size_t width) {
    Json rows = Json::array();
    for (const Json& port : status.at("ports")) {
        rows.push_back({{"port", port.at("name")},
                        {"in", rate_of(port, "rx_bits_per_second")},
                        {"out", rate_of(port, "tx_bits_per_second")},
                        {"up", port.at("up")},
                        {"packets/s", port.at("rx_packets_per_second")},
                        {"missed", port.at("rx_missed")},
                        {"errors", port.at("rx_errors")}});
    }
    return format_table(rows, {"port", "in", "out", "up", "packets/s", "missed", "errors"}, width);
}

// Those that need a look come first.
Lines workers_of(const Json& status, size_t width) {
    std::vector<Json> workers = status.at("workers");
    std::ranges::stable_sort(workers, std::greater(), [](const Json& worker) {
        return std::pair(worker.at("state") != "ready", worker.value("busy_percent", 0.0));
    });
    for (Json& worker : workers) {
        worker.update({{"worker", show(worker.at("instance")) + "." + show(worker.at("thread"))},
                       {"rate", rate_of(worker, "bits_per_second")},
                       {"busy%", worker.value("busy_percent", Json())},
                       {"packets/s", worker.value("packets_per_second", Json())}});
    }
    return format_table(
        workers, {"worker", "state", "rate", "busy%", "missed", "packets/s", "in_flight", "pid"}, width);
}

std::string endpoint_of(const Json& address, const Json& port) {
    std::string text = show(address);
    if (port == 0) return text;
    return (text.find(':') != std::string::npos ? "[" + text + "]" : text) + ":" + show(port);
}

Lines flows_of(const Json& flows, size_t width, size_t count) {
    Json rows = Json::array();
    for (size_t i = 0; i < std::min(flows.size(), count); ++i) {
        Json& row = rows.emplace_back(flows[i]);
        row.update({{"flow rate", rate_of(row, "bits_per_second")},
                    {"client", endpoint_of(row.at("src_ip"), row.at("src_port"))},
                    {"server", endpoint_of(row.at("dest_ip"), row.at("dest_port"))},
                    {"so far", format_size(row.at("bytes"))}});
        if (!row.at("instance").is_null()) row["worker"] = show(row["instance"]) + "." + show(row["thread"]);
    }
    return format_table(
        rows,
        {"flow rate", "server", "client", "proto", "state", "unread", "so far", "worker", "vlan", "rule"},
        width);
}

}  // namespace

std::vector<std::string> lines_of_top(const Json& sample, size_t width, size_t height) {
    const Json& status = sample.at("status");
    Lines lines = summary_of(status, width);
    const auto room = [&] { return height - std::min(height, lines.size() + 1); };
    const auto add = [&lines](const Lines& table, size_t most) {
        if (most < 2) return;
        lines.emplace_back();
        lines.insert(lines.end(), table.begin(),
                     table.begin() + static_cast<long>(std::min(most, table.size())));
    };
    add(ports_of(status, width), std::max(room() / 4, std::min<size_t>(room() / 3, 3)));
    add(workers_of(status, width), room() * 2 / 5);
    add(flows_of(sample.at("flows"), width, std::max<size_t>(room(), 1) - 1), room());
    lines.resize(std::min(lines.size(), height));
    for (std::string& line : lines) line.resize(std::min(line.size(), width));
    return lines;
}

}  // namespace idslb
