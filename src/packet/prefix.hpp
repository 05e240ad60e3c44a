#pragma once

#include <optional>
#include <string_view>

#include "packet/flow_key.hpp"

namespace idslb {

// An IPv4 or IPv6 network. An IPv4 one lies in the top 32 bits.
struct Prefix {
    Ipv6Address bits{};
    uint8_t length = 0;
    bool ipv6 = false;

    // "10.0.0.0/8" or "fd00::1". Bits past the length are cleared.
    static std::optional<Prefix> parse(std::string_view text);

    static Prefix host(const FlowName& name, unsigned end) {
        if (name.key.is_ipv6()) return {name.ipv6[end], 128, true};
        return {{uint64_t{name.key.ipv4(end)} << 32, 0}, 32, false};
    }

    static Ipv6Address mask(unsigned length) {
        const auto top = [](unsigned count) { return count == 0 ? 0 : ~0ULL << (64 - count); };
        return length <= 64 ? Ipv6Address{top(length), 0} : Ipv6Address{~0ULL, top(length - 64)};
    }

    Prefix shortened(uint8_t to) const {
        const Ipv6Address kept = mask(to);
        return {{bits[0] & kept[0], bits[1] & kept[1]}, to, ipv6};
    }

    using Key = std::array<uint64_t, 3>;  // for hash tables
    Key key() const { return {bits[0], bits[1], length + (ipv6 ? 256U : 0)}; }

    bool contains(const Prefix& other) const {
        return other.length >= length && other.shortened(length) == *this;
    }
    auto operator<=>(const Prefix&) const = default;
};

}  // namespace idslb
