#pragma once

#include <netinet/in.h>

#include <array>
#include <compare>
#include <cstdint>
#include <string>

#include "packet/keyed_hash.hpp"

namespace idslb {

// Host order, most significant half first.
using Ipv6Address = std::array<uint64_t, 2>;

// End 0 is the lesser (address, port), so both directions of a flow have one key.
// A packet's `direction` is the end that sent it.
using Ipv6Pair = std::array<Ipv6Address, 2>;

struct FlowKey {
    uint64_t addresses;  // IPv4: both addresses. IPv6: a digest, and an Ipv6Pair goes with the key.
    uint64_t service;    // from the top: IPv6 flag, tunnel depth, link, protocol, two ports
    uint64_t context;    // up to three VLAN ids; in a tunnel, a digest of the tunnels above one of them

    static constexpr unsigned protocol_shift = 32;
    static constexpr unsigned link_shift = 40;
    static constexpr unsigned depth_shift = 48;
    static constexpr uint64_t ipv6_bit = 1ULL << 56;
    static constexpr unsigned max_vlans = 3;
    static constexpr unsigned vlan_bits = 12;

    bool operator==(const FlowKey&) const = default;

    bool is_ipv6() const { return (service & ipv6_bit) != 0; }
    uint8_t protocol() const { return static_cast<uint8_t>(service >> protocol_shift); }
    bool is_tcp() const { return protocol() == IPPROTO_TCP; }
    bool is_tcp_or_udp() const { return is_tcp() || protocol() == IPPROTO_UDP; }
    uint8_t link() const { return static_cast<uint8_t>(service >> link_shift); }
    uint8_t depth() const { return static_cast<uint8_t>(service >> depth_shift); }
    uint32_t ipv4(unsigned end) const { return static_cast<uint32_t>(addresses >> (end == 0 ? 32 : 0)); }
    uint16_t port(unsigned end) const { return static_cast<uint16_t>(service >> (end == 0 ? 16 : 0)); }
    uint16_t vlan(unsigned layer) const {
        return depth() == 0 ? static_cast<uint16_t>((context >> (layer * vlan_bits)) & 0xfff) : 0;
    }

    static constexpr uint64_t tunnel_vlans_mask = 0xffff;
    FlowKey in_any_tunnel() const { return {addresses, service, context & tunnel_vlans_mask}; }

    uint64_t hash(const KeyedHash& secret) const { return secret(addresses, service, context); }
};

// A key that can be shown or matched on its own.
struct FlowName {
    FlowKey key;
    Ipv6Pair ipv6;
    // The key of a frame that is not IP has no addresses to show.
    enum Kind : uint8_t { ip, arp, not_ip } kind = ip;

    bool operator==(const FlowName&) const = default;

    std::string address(unsigned end) const;
    std::string endpoint(unsigned end) const;
    std::string protocol() const;
};

}  // namespace idslb
