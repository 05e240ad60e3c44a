#pragma once

#include "config/settings.hpp"
#include "packet/parsed_packet.hpp"

namespace idslb {

// The hash that picks a new flow's bucket. VLAN ids, links and tunnels have no part in it: the
// two directions of a connection may differ in all three.
class PlacementHash {
public:
    PlacementHash(BalanceKey key, uint64_t seed)
        : hash_(seed), service_mask_(key == BalanceKey::five_tuple ? (1ULL << FlowKey::link_shift) - 1 : 0) {}

    uint64_t operator()(const FlowKey& key, const Ipv6Pair& ipv6) const {
        const uint64_t service = key.service & service_mask_;
        if (!key.is_ipv6()) return hash_(key.addresses, service);
        return hash_(ipv6[1][0], ipv6[1][1], hash_(ipv6[0][0], ipv6[0][1], service));
    }

    // The next place to try when a bucket's worker cannot take the flow.
    uint64_t next(uint64_t hash) const { return hash_(hash, 0); }

private:
    KeyedHash hash_;
    uint64_t service_mask_;
};

uint64_t random_seed();

}  // namespace idslb
