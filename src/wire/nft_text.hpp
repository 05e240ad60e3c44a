// Our rules in the language of nft(8).
#pragma once

#include <map>

#include "wire/kernel_rules.hpp"

namespace idslb {

// A port, as the kernel knows it.
struct WirePort {
    std::string interface;
    uint8_t peer = 0;
    uint8_t link = 0;
    unsigned index = 0;  // which changes if the interface is deleted and made again

    bool operator==(const WirePort&) const = default;
};

// A TCP or UDP flow that is in no tunnel, on any link.
struct KernelConnection {
    std::array<Prefix, 2> hosts;
    std::array<uint16_t, 2> ports{};
    uint8_t protocol = 0;
    uint16_t vlan = 0;

    // Nothing if the kernel could not tell its packets.
    static std::optional<KernelConnection> of(const FlowName& name);
    auto operator<=>(const KernelConnection&) const = default;
};

// Prefixes of one family and length share a hash set. A set of intervals cannot hold overlapping ones with
// their own timeouts, and libnftables reads all of such a set back at each change.
using PrefixShape = std::pair<bool, uint8_t>;
using ConnectionShape = std::pair<bool, uint8_t>;  // the family and the protocol
using SetNames = std::map<PrefixShape, std::string>;

bool nftables_can_name(const std::string& interface);

std::string address_set_body(PrefixShape shape);
std::string connection_set_body(ConnectionShape shape);
std::string element_of(const Prefix& prefix);
std::string element_of(const KernelConnection& connection, unsigned sender);
// What follows an element that ends at `until`.
std::string timeout_text(Nanoseconds until, Nanoseconds now);

// The matches of a rule, of which any one will do. `sets` hold its addresses.
std::vector<std::string> matches_of(const KernelRule& rule, const SetNames& sets);
// The same for the connections in a set. Unless `tracks_vlans`, their VLAN is 0 whatever the tag.
std::vector<std::string> matches_of_connections(const std::string& set, ConnectionShape shape,
                                                bool tracks_vlans);

}  // namespace idslb
