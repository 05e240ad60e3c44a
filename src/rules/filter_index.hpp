#pragma once

#include "packet/flow_pattern.hpp"
#include "rules/patterns.hpp"

namespace idslb {

// Tells which rules' filters a flow could match, so that a flood of new flows need not run them all.
class FilterIndex {
public:
    // A filter that is empty, or has more than hosts, networks, ports and protocols, could match any flow.
    void add(uint16_t position, std::string_view filter);

    // The flow must have a port.
    RuleBits candidates(const FlowName& flow) const;

private:
    static constexpr unsigned bucket_bits = 12;

    static size_t bucket_of(uint64_t key) { return key * 0x9e3779b97f4a7c15 >> (64 - bucket_bits); }
    static std::optional<size_t> bucket_for(const FlowPattern& pattern);

    RuleBits unfiled_;
    std::array<RuleBits, 1 << bucket_bits> buckets_{};
};

}  // namespace idslb
