#pragma once

#include <vector>

#include "base/clock.hpp"
#include "rules/rule_set.hpp"

namespace idslb {

// Who had a packet dropped, as far as its disposition does not say.
struct DropReason {
    uint32_t signature = 0;
    RuleId rule = no_rule;
    uint8_t reason = 0;  // an idslb_drop_reason
    uint8_t slot = UINT8_MAX;

    bool operator==(const DropReason&) const = default;
};

// One RX core's recent drops, with one entry for each flow and cause, so that one flood of one
// flow cannot wipe out the rest.
class DropHistory {
public:
    struct Entry {
        FlowName name;
        DropReason why;
        Disposition disposition;
        uint8_t sender;  // of the first packet
        uint8_t port;
        uint64_t packets;   // 0 if unused
        Nanoseconds first;  // monotonic
        Nanoseconds last;
    };
    static constexpr size_t capacity = 4096;

    explicit DropHistory(const TunnelSettings& tunnels);

    void note(Bytes frame, uint8_t port, Disposition disposition, DropReason why, Nanoseconds now);
    std::span<const Entry> entries() const { return entries_; }

private:
    Parser parser_;
    std::vector<Entry> entries_;
};

}  // namespace idslb
