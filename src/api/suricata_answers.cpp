#include "api/suricata_answers.hpp"

#include <algorithm>

#include "base/json.hpp"

namespace idslb {
namespace {

bool is_ok(const Json& answer) {
    return answer.is_object() && answer.contains("return") && answer["return"] == "OK";
}

// These are the same in each process, or make no sense as a sum.
bool takes_the_largest(std::string_view key) {
    constexpr auto words = std::to_array<std::string_view>({"uptime", "avg", "max", "pressure"});
    return key != "open_files_max_hit" && std::ranges::any_of(words, [key](std::string_view word) {
               return key.find(word) != std::string_view::npos;
           });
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

}  // namespace

Json suricata_answer(bool is_ok, Json message) {
    return {{"message", std::move(message)}, {"return", is_ok ? "OK" : "NOK"}};
}

Json merge_answers(const std::string& command, const std::vector<Json>& answers) {
    if (answers.empty()) return suricata_answer(false, "no Suricata instance is ready");
    // Only one has the flow. A change to a dataset may have reached the others by itself.
    const bool one_is_enough = command == "get-flow-stats-by-id" || command.starts_with("dataset-");
    const auto deciding = std::ranges::find(answers, one_is_enough, is_ok);
    if (deciding != answers.end()) return *deciding;
    if (command != "iface-stat" && command != "dump-counters") return answers.front();
    Json total;
    for (const Json& answer : answers) add_counts(total, answer, "");
    return total;
}

}  // namespace idslb
