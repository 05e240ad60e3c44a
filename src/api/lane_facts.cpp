#include "api/lane_facts.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace idslb {
namespace {

// A yaml may have several outputs of one kind.
void add_name(std::vector<std::string>& names, std::string name) {
    constexpr size_t most_names = 32;
    if (names.size() < most_names && std::ranges::count(names, name) == 0) names.push_back(std::move(name));
}

}  // namespace

LaneFacts LaneFacts::read(std::string_view text) {
    LaneFacts facts;
    for (const std::string_view line : split(text, '\n')) {
        const std::vector<std::string_view> fields = split(line, '\t');
        if (fields.size() != 2) continue;
        if (fields[0] == "barring_output") add_name(facts.barring_outputs, printable(fields[1]));
        if (fields[0] == "per_packet_output") add_name(facts.per_packet_outputs, printable(fields[1]));
        if (fields[0] == "unreviewed_release") facts.unreviewed_release = printable(fields[1]);
        if (fields[0] == "unreviewed_features") facts.unreviewed_features = printable(fields[1]);
    }
    return facts;
}

}  // namespace idslb
