#include "rules/filter_index.hpp"

#include "rules/simple_filter.hpp"

namespace idslb {
namespace {

// A network is filed under the longest of these that it fills.
std::array<uint8_t, 3> filed_lengths(bool ipv6) {
    return ipv6 ? std::array<uint8_t, 3>{128, 48, 32} : std::array<uint8_t, 3>{32, 24, 16};
}

uint64_t key_of(const Prefix& address, uint8_t length) {
    const Ipv6Address bits = address.shortened(length).bits;
    return (bits[0] ^ bits[0] >> 32) + bits[1] + length;
}

}  // namespace

std::optional<size_t> FilterIndex::bucket_for(const FlowPattern& pattern) {
    for (const auto& address : pattern.addresses) {
        if (!address) continue;
        for (const uint8_t length : filed_lengths(address->ipv6)) {
            if (address->length >= length) return bucket_of(key_of(*address, length));
        }
    }
    for (const auto& port : pattern.ports) {
        if (port) return bucket_of(*port);
    }
    return std::nullopt;
}

void FilterIndex::add(uint16_t position, std::string_view filter) {
    for (const FlowPattern& pattern : patterns_of_filter(filter).value_or(std::vector<FlowPattern>(1))) {
        const auto bucket = bucket_for(pattern);
        (bucket ? buckets_[*bucket] : unfiled_).set(position);
    }
}

RuleBits FilterIndex::candidates(const FlowName& flow) const {
    RuleBits rules = unfiled_;
    for (const unsigned end : {0, 1}) {
        rules |= buckets_[bucket_of(flow.key.port(end))];
        for (const uint8_t length : filed_lengths(flow.key.is_ipv6()))
            rules |= buckets_[bucket_of(key_of(Prefix::host(flow, end), length))];
    }
    return rules;
}

}  // namespace idslb
