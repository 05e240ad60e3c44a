#include "api/suricata_answers.hpp"

#include <algorithm>

#include "base/json.hpp"

namespace idslb {
namespace {

bool is_ok(const Json& answer) {
    return answer.is_object() && answer.contains("return") && answer["return"] == "OK";
}

// These are the same in each process, or are Suricata's averages and maxima. Other names with "max" in them,
// such as defrag.max_frags_reached, are counts.
bool takes_the_largest(std::string_view key) {
    constexpr auto names = std::to_array<std::string_view>(
        {"uptime", "avg_pkt_size", "max_pkt_size", "max_mac_addrs_src", "max_mac_addrs_dst", "rows_maxlen",
         "queue_max", "flows_injected_max", "pressure", "pressure_max", "match_list", "mpm_list"});
    return key.ends_with("_avg") || std::ranges::count(names, key) != 0;
}

void add_counts(Json& total, const Json& part, std::string_view key) {
    if (total.is_null()) {
        total = part;
    } else if (total.is_object() && part.is_object()) {
        for (const auto& [name, child] : part.items()) add_counts(total[name], child, name);
    } else if (total.is_number_integer() && part.is_number_integer()) {
        const auto one = total.get<uint64_t>();
        const auto other = part.get<uint64_t>();
        total = takes_the_largest(key) ? std::max(one, other) : one + other;
    }
}

// Rules set hostbits in each process. A bit lasts until its last copy expires.
Json join_hostbits(const std::vector<Json>& answers) {
    Json bits = Json::array();
    for (const Json& answer : answers) {
        if (!is_ok(answer)) continue;
        for (const Json& bit : answer.at("message").at("hostbits")) {
            const auto same = std::ranges::find_if(
                bits, [&bit](const Json& other) { return other["name"] == bit["name"]; });
            if (same == bits.end()) {
                bits.push_back(bit);
            } else if ((*same)["expire"] < bit["expire"]) {
                *same = bit;
            }
        }
    }
    return suricata_answer(true, {{"count", bits.size()}, {"hostbits", bits}});
}

bool is_summed(std::string_view command) {
    return command == "iface-stat" || command == "dump-counters" || command.ends_with("-bypassed-stat");
}

}  // namespace

Json suricata_answer(bool is_ok, Json message) {
    return {{"message", std::move(message)}, {"return", is_ok ? "OK" : "NOK"}};
}

Json merge_answers(const std::string& command, const std::vector<Json>& answers) {
    if (answers.empty()) return suricata_answer(false, "no Suricata instance is ready");
    if (command == "list-hostbit" && std::ranges::any_of(answers, is_ok)) return join_hostbits(answers);
    // Only one may have the flow or the host. A change to a dataset may have reached the others by itself.
    const bool one_is_enough =
        command == "get-flow-stats-by-id" || command == "remove-hostbit" || command.starts_with("dataset-");
    const auto deciding = std::ranges::find(answers, one_is_enough, is_ok);
    if (deciding != answers.end()) return *deciding;
    if (!is_summed(command)) return answers.front();
    Json total;
    for (const Json& answer : answers) add_counts(total, answer, "");
    return total;
}

}  // namespace idslb
