#include "rules/allowance.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/error.hpp"
#include "idslb/allowances.h"

namespace idslb {
namespace {

// A flow has no such thing, so the filter would see zeros and quietly match all or nothing.
std::optional<std::string> word_about_a_packet(const std::vector<std::string>& words) {
    constexpr auto refused = std::to_array<std::string_view>(
        {"[", "len", "length", "less", "greater", "protochain", "broadcast", "ether", "link"});
    for (size_t at = 0; at < words.size(); ++at) {
        const bool names_protocol = at + 1 < words.size() && words[at + 1] == "proto";
        if (std::ranges::count(refused, words[at]) != 0 && !names_protocol) return words[at];
    }
    return std::nullopt;
}

}  // namespace

const size_t Allowance::max_in_force = IDSLB_MAX_ALLOWANCES;

Allowance::Allowance(uint32_t sid, Filter filter) : sid_(sid), filter_(std::move(filter)) {
    if (const auto word = word_about_a_packet(words_of_filter(filter_.text())))
        throw InputError(fmt::format(
            "the filter cannot be used: \"{}\" asks about one packet, and allow is for whole flows. Give "
            "hosts, networks, ports, protocols or VLANs",
            *word));
    if (filter_.program().size() > sizeof idslb_allowance::filter)
        throw InputError(
            fmt::format("the filter cannot be used: it takes more than {} BPF instructions. Give a network, "
                        "or allow the hosts in several commands",
                        IDSLB_FILTER_LENGTH));
}

void share_allowances(std::span<const Allowance> allowances, idslb_allowances& shared) {
    const std::atomic_ref version(shared.version);
    idslb_allowance_list& next = shared.lists[(version + 1) % 2];
    next.count = static_cast<uint32_t>(allowances.size());
    for (size_t at = 0; at < allowances.size(); ++at) {
        const Bytes program = allowances[at].filter().program();
        idslb_allowance& entry = next.entries[at];
        entry.sid = allowances[at].sid();
        entry.length = static_cast<uint16_t>(program.size() / sizeof(idslb_instruction));
        entry.names_vlans = allowances[at].filter().names_vlans() ? 1 : 0;
        std::memcpy(entry.filter, program.data(), program.size());
    }
    ++version;
}

}  // namespace idslb
