#include "wire/nft_text.hpp"

#include <fmt/ranges.h>

#include "rules/prefix_list.hpp"

namespace idslb {
namespace {

// The kernel has taken the outer tag off, and shows it again to these.
constexpr const char* has_tag = "@ll,96,16 { 0x8100, 0x88a8 } ";
constexpr const char* has_no_tag = "@ll,96,16 != { 0x8100, 0x88a8 } ";
constexpr const char* vlan_id = "@ll,112,16 & 0xfff";

using Matches = std::vector<std::string>;

const char* family_of(bool ipv6) {
    return ipv6 ? "ip6" : "ip";
}

Matches each_with_each(const Matches& left, const Matches& right) {
    Matches both;
    for (const std::string& one : left) {
        for (const std::string& other : right) both.push_back(one + other);
    }
    return both;
}

// The kernel compares whole seconds, so a block ends early and an exemption late.
std::string match_time(const KernelRule& rule) {
    const Nanoseconds slack = rule.verdict == KernelRule::drop ? 0 : second - 1;
    std::string text;
    if (rule.from != 0) text += fmt::format("meta time >= {} ", rule.from / second);
    if (rule.until != Order::never) text += fmt::format("meta time < {} ", (rule.until + slack) / second);
    return text;
}

Matches match_vlans(const std::vector<uint16_t>& vlans) {
    if (vlans.empty()) return {""};
    Matches matches{fmt::format("{}{} {{ {} }} ", has_tag, vlan_id, fmt::join(vlans, ", "))};
    if (std::ranges::count(vlans, 0) != 0) matches.emplace_back(has_no_tag);
    return matches;
}

Matches match_pattern(const FlowPattern& pattern, bool ipv6, bool takes_fragments) {
    if (pattern.ipv6.value_or(ipv6) != ipv6) return {};
    std::string hosts = fmt::format("meta protocol {} ", family_of(ipv6));
    std::string ports;
    for (const unsigned end : {0, 1}) {
        const char side = end == 0 ? 's' : 'd';
        if (const auto& prefix = pattern.addresses.at(end))
            hosts += fmt::format("{} {}addr {} ", family_of(ipv6), side, format_prefix(*prefix));
        if (const auto& port = pattern.ports.at(end)) ports += fmt::format("th {}port {} ", side, *port);
    }
    std::string protocol = ports.empty() ? "" : "meta l4proto { tcp, udp, sctp } ";
    if (pattern.protocol) protocol = fmt::format("meta l4proto {} ", *pattern.protocol);
    Matches matches{hosts + protocol + ports};
    // Only a first fragment shows its ports, and the others must not be dropped without it.
    if (takes_fragments && !protocol.empty())
        matches.push_back(hosts + (ipv6 ? "frag frag-off != 0 " : "ip frag-off & 0x1fff != 0 "));
    return matches;
}

Matches match_sets(const SetNames& sets, bool ipv6) {
    Matches matches;
    for (const auto& [shape, name] : sets) {
        if (shape.first != ipv6) continue;
        const std::string mask = element_of(Prefix{Prefix::mask(shape.second), shape.second, ipv6});
        for (const char* side : {"saddr", "daddr"})
            matches.push_back(fmt::format("{} {} & {} @{} ", family_of(ipv6), side, mask, name));
    }
    return matches;
}

}  // namespace

std::optional<KernelConnection> KernelConnection::of(const FlowName& name) {
    const FlowKey& key = name.key;
    if (!key.is_tcp_or_udp() || key.depth() != 0 || key.vlan(1) != 0) return std::nullopt;
    return KernelConnection{{Prefix::host(name, 0), Prefix::host(name, 1)},
                            {key.port(0), key.port(1)},
                            key.protocol(),
                            key.vlan(0)};
}

// Its language has no way to quote these.
bool nftables_can_name(const std::string& interface) {
    return interface.find_first_of("\"\\*") == std::string::npos;
}

std::string address_set_body(PrefixShape shape) {
    return fmt::format("{{ type {}_addr; flags timeout; }}", shape.first ? "ipv6" : "ipv4");
}

// libnftables loses the type of a key with more than four parts, so the two ports are one.
std::string connection_set_body(ConnectionShape shape) {
    return fmt::format("{{ typeof {0} saddr . {0} daddr . @th,0,32 . @ll,112,16; flags timeout; }}",
                       family_of(shape.first));
}

std::string element_of(const Prefix& prefix) {
    return format_prefix({prefix.bits, static_cast<uint8_t>(prefix.ipv6 ? 128 : 32), prefix.ipv6});
}

std::string element_of(const KernelConnection& connection, unsigned sender) {
    const unsigned receiver = sender ^ 1;
    return fmt::format("{} . {} . 0x{:04x}{:04x} . {}", element_of(connection.hosts.at(sender)),
                       element_of(connection.hosts.at(receiver)), connection.ports.at(sender),
                       connection.ports.at(receiver), connection.vlan);
}

std::string timeout_text(Nanoseconds until, Nanoseconds now) {
    if (until == Order::never) return "";
    // A timeout of less than one tick would be taken for none.
    constexpr uint64_t shortest = 10;
    constexpr uint64_t per_day = 86'400'000;
    const uint64_t left = std::max(shortest, (until - std::min(until, now)) / millisecond);
    return fmt::format(" timeout {}d{}ms", left / per_day, left % per_day);
}

std::vector<std::string> matches_of(const KernelRule& rule, const SetNames& sets) {
    Matches of_packet;
    for (const bool ipv6 : {false, true}) {
        const Matches addresses = rule.addresses_key.empty() ? Matches{""} : match_sets(sets, ipv6);
        for (const FlowPattern& pattern : rule.patterns) {
            const Matches headers = match_pattern(pattern, ipv6, rule.verdict != KernelRule::drop);
            std::ranges::move(each_with_each(headers, addresses), std::back_inserter(of_packet));
        }
    }
    return each_with_each(each_with_each({match_time(rule)}, match_vlans(rule.vlans)), of_packet);
}

std::vector<std::string> matches_of_connections(const std::string& set, ConnectionShape shape,
                                                bool tracks_vlans) {
    Matches matches;
    const auto add = [&](const char* condition, const char* vlan) {
        matches.push_back(
            fmt::format("meta protocol {0} meta l4proto {1} {2}{0} saddr . {0} daddr . @th,0,32 . {3} @{4} ",
                        family_of(shape.first), shape.second, condition, vlan, set));
    };
    // A lookup cannot take a constant, so two bytes of the frame are masked to make the 0.
    add(tracks_vlans ? has_no_tag : "", "@ll,112,16 & 0");
    if (tracks_vlans) add(has_tag, vlan_id);
    return matches;
}

}  // namespace idslb
