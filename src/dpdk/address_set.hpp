#pragma once

#include <vector>

#include "base/pinned.hpp"
#include "packet/prefix.hpp"

struct rte_hash;

namespace idslb {

// IPv4 and IPv6 prefixes in one rte_hash, with a lookup for each length that occurs near an address.
// DPDK's tries want 1 KiB for each scattered IPv4 host, and more for IPv6; this takes 60 bytes.
class AddressSet : Pinned {
public:
    // Sets live in a heap of ordinary memory, which grows as they need. Growing takes a lock of
    // EAL's, and a worker that dies as it attaches may hold that for ever.
    static void forbid_growth();

    explicit AddressSet(const std::vector<Prefix>& prefixes);
    ~AddressSet();

    bool has_either(const FlowName& flow) const;

private:
    using Lengths = std::array<uint64_t, 2>;  // bit n - 1 for length n

    struct Family {
        std::vector<Lengths> by_region = std::vector<Lengths>(size_t{1} << 16);
        uint64_t wider_than_regions = 0;
        bool everything = false;
    };

    bool has(const Prefix& address) const;

    rte_hash* table_ = nullptr;
    std::array<Family, 2> families_;  // IPv4, IPv6
};

}  // namespace idslb
