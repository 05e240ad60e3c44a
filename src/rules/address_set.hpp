#pragma once

#include <memory>
#include <vector>

#include "base/pinned.hpp"
#include "packet/prefix.hpp"

namespace idslb {

// IPv4 and IPv6 prefixes in one hash set, with a lookup for each length that occurs near an address.
// DPDK's tries want 1 KiB for each scattered IPv4 host, and more for IPv6; this takes 60 bytes at most.
class AddressSet : Pinned {
public:
    explicit AddressSet(const std::vector<Prefix>& prefixes);
    ~AddressSet();

    bool has_either(const FlowName& flow) const {
        return has(Prefix::host(flow, 0)) || has(Prefix::host(flow, 1));
    }

private:
    using Lengths = std::array<uint64_t, 2>;  // bit n - 1 for length n
    struct Family {
        std::vector<Lengths> by_region = std::vector<Lengths>(size_t{1} << 16);
        uint64_t wider_than_regions = 0;
        bool everything = false;
    };
    struct Table;

    bool has(const Prefix& address) const;

    std::unique_ptr<Table> table_;
    std::array<Family, 2> families_;  // IPv4, IPv6
};

}  // namespace idslb
