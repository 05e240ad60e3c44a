#pragma once

#include "packet/prefix.hpp"

namespace idslb {

// The packets of one direction that a NIC rule can name. Index 0 is the source.
struct FlowPattern {
    std::array<std::optional<Prefix>, 2> addresses{};
    std::array<std::optional<uint16_t>, 2> ports{};
    std::optional<uint8_t> protocol{};
    std::optional<bool> ipv6{};

    static FlowPattern of(const FlowName& name, unsigned sender) {
        return {{Prefix::host(name, sender), Prefix::host(name, sender ^ 1)},
                {name.key.port(sender), name.key.port(sender ^ 1)},
                name.key.protocol(),
                name.key.is_ipv6()};
    }

    FlowPattern mirrored() const {
        return {{addresses[1], addresses[0]}, {ports[1], ports[0]}, protocol, ipv6};
    }

    // What matches both; nothing if no packet does.
    std::optional<FlowPattern> intersect(const FlowPattern& other) const {
        FlowPattern both = *this;
        const auto narrow = [](auto& ours, const auto& theirs) {
            if (!ours) ours = theirs;
            return !theirs || ours == theirs;
        };
        bool possible = narrow(both.protocol, other.protocol) && narrow(both.ipv6, other.ipv6);
        for (unsigned end = 0; end < 2; ++end) {
            const auto& theirs = other.addresses[end];
            auto& ours = both.addresses[end];
            if (theirs && (!ours || ours->contains(*theirs))) ours = theirs;
            possible &= narrow(both.ports[end], other.ports[end]) && (!theirs || theirs->contains(*ours));
        }
        return possible ? std::optional(both) : std::nullopt;
    }

    bool operator==(const FlowPattern&) const = default;
};

}  // namespace idslb
