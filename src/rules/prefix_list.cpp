#include "rules/prefix_list.hpp"

#include <arpa/inet.h>
#include <endian.h>

#include <algorithm>

namespace idslb {
namespace {

std::array<Prefix, 2> halves_of(const Prefix& prefix) {
    const Prefix lower{prefix.bits, static_cast<uint8_t>(prefix.length + 1), prefix.ipv6};
    Prefix upper = lower;
    upper.bits[prefix.length / 64] |= 1ULL << (63 - prefix.length % 64);
    return {lower, upper};
}

}  // namespace

std::string format_prefix(const Prefix& prefix) {
    const Ipv6Address wire{htobe64(prefix.bits[0]), htobe64(prefix.bits[1])};
    std::array<char, INET6_ADDRSTRLEN> buffer{};
    std::string text = inet_ntop(prefix.ipv6 ? AF_INET6 : AF_INET, wire.data(), buffer.data(), buffer.size());
    if (prefix.length != (prefix.ipv6 ? 128 : 32)) text += "/" + std::to_string(prefix.length);
    return text;
}

void sort_prefixes(std::vector<Prefix>& prefixes) {
    if (!std::ranges::is_sorted(prefixes)) std::ranges::sort(prefixes);
    prefixes.erase(std::ranges::unique(prefixes).begin(), prefixes.end());
}

PrefixCutter::PrefixCutter(std::vector<Prefix> unwanted) {
    sort_prefixes(unwanted);
    for (const Prefix& prefix : unwanted) {
        std::vector<Prefix>& family = unwanted_[prefix.ipv6 ? 1 : 0];
        if (family.empty() || !family.back().contains(prefix)) family.push_back(prefix);
    }
}

void PrefixCutter::add_rest_of(const Prefix& prefix, std::vector<Prefix>& rest) const {
    const std::vector<Prefix>& unwanted = unwanted_[prefix.ipv6 ? 1 : 0];
    // A network sorts just before those inside it.
    const auto after = std::ranges::upper_bound(unwanted, prefix);
    if (after != unwanted.begin() && std::prev(after)->contains(prefix)) return;
    if (after == unwanted.end() || !prefix.contains(*after)) return rest.push_back(prefix);
    for (const Prefix& half : halves_of(prefix)) add_rest_of(half, rest);
}

std::optional<std::vector<Prefix>> PrefixCutter::rest_of(std::span<const Prefix> prefixes,
                                                         size_t most) const {
    std::vector<Prefix> rest;
    for (const Prefix& prefix : prefixes) {
        add_rest_of(prefix, rest);
        if (rest.size() > most) return std::nullopt;
    }
    sort_prefixes(rest);
    return rest;
}

}  // namespace idslb
