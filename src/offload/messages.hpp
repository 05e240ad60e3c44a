#pragma once

#include <atomic>

#include "dpdk/private_ring.hpp"
#include "flow/flow.hpp"

namespace idslb {

// An RX core sends one for every so many packets that a bypassed or blocked flow has in one direction.
inline constexpr unsigned packets_per_sample = 32;

// RX core to offload thread. A flow's entry is pinned from `first_sample` until `gone` comes back.
struct OffloadRequest {
    enum Kind : uint8_t {
        first_sample,
        sample,
        closing,  // the connection is ending: take the last counts, then withdraw
        withdraw,
    };

    Kind kind;
    bool forward = false;
    uint8_t port = 0;
    uint8_t direction = 0;
    FlowId flow;
    uint32_t length = 0;
    std::optional<uint16_t> vlan{};
    FlowName name{};
};

// Offload thread to RX core.
struct OffloadEvent {
    FlowId flow;
    bool gone;  // the NICs have no rule for it
    uint8_t direction = 0;
    uint64_t packets = 0;
    uint64_t bytes = 0;
};

struct OffloadRings {
    PrivateRing<OffloadRequest> requests{8192};
    PrivateRing<OffloadEvent> events{8192};
    std::atomic<uint32_t> tagged_links = 0;  // a bit for each link where the core has seen a VLAN tag
};

}  // namespace idslb
