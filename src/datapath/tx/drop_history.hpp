#pragma once

#include <vector>

#include "balance/queue_plan.hpp"
#include "base/clock.hpp"
#include "flow/flow_news.hpp"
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
        bool forgiven;      // its last packet was forwarded all the same
        uint64_t packets;   // 0 if unused
        Nanoseconds first;  // monotonic
        Nanoseconds last;
    };
    static constexpr size_t capacity = 4096;

    DropHistory(const TunnelSettings& tunnels, const QueuePlan& queues, FlowNews& news);

    void note(Bytes frame, uint8_t port, Disposition disposition, DropReason why, bool forgiven,
              Nanoseconds now);
    // Only for the event log, because it is no drop.
    void note_allowed(Bytes frame, uint8_t port, uint32_t signature, Nanoseconds now);
    std::span<const Entry> entries() const { return entries_; }

private:
    Parser parser_;
    const QueuePlan& queues_;
    FlowNews& news_;
    std::vector<Entry> entries_;
};

}  // namespace idslb
