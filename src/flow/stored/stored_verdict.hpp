// What a restart must not forget of a flow that was blocked, or had a packet dropped.
#pragma once

#include "packet/flow_key.hpp"

namespace idslb {

inline constexpr size_t max_stored_verdicts = 1 << 16;

// The part of a flow's name that is the same in every run: its innermost addresses and ports, and its VLANs
// or the fact that it is in a tunnel. A key's digests change with each start, and its link with the config.
inline FlowName lasting_name(const FlowName& flow) {
    const FlowKey& key = flow.key;
    const bool is_in_tunnel = key.depth() != 0;
    const uint64_t kept = FlowKey::ipv6_bit | ((1ULL << FlowKey::link_shift) - 1);
    return {{.addresses = key.is_ipv6() ? 0 : key.addresses,
             .service = (key.service & kept) | uint64_t{is_in_tunnel} << FlowKey::depth_shift,
             .context = is_in_tunnel ? 0 : key.context},
            key.is_ipv6() ? flow.ipv6 : Ipv6Pair()};
}

// For tables of lasting names. Senders choose those, so it has a secret.
struct LastingNameHash {
    KeyedHash secret;

    size_t operator()(const FlowName& name) const {
        const auto& [one, other] = name.ipv6;
        return secret(secret(one[0], one[1], name.key.hash(secret)), other[0], other[1]);
    }
};

struct StoredVerdict {
    FlowName name{};    // a lasting one
    uint32_t sid = 0;   // the one signature behind all of its drops, or 0
    uint32_t rule = 0;  // the digest of the [[rule]] that blocks it for its content, or 0
    bool had_drop = false;
    bool blocked_by_worker = false;
    bool blocked_by_command = false;
    bool is_established = false;
    uint8_t client = 0;            // the end
    bool is_for_any_vlan = false;  // its run told no VLANs apart

    // With nothing against the flow, it stands for the end of a verdict.
    bool is_empty() const { return !had_drop && !blocked_by_worker && !blocked_by_command && rule == 0; }
    bool operator==(const StoredVerdict&) const = default;
};

}  // namespace idslb
