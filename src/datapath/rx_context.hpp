#pragma once

#include "datapath/snapshot.hpp"
#include "datapath/tx/egress.hpp"
#include "datapath/workers/channel.hpp"
#include "flow/flow_table.hpp"

namespace idslb {

// What the stages of one RX core share. Only that core's thread touches it.
struct RxContext {
    const QueueMap& queue_map;
    Counters& counters;
    FreeBatch& free_batch;
    Egress& egress;
    CopyFanout& fanout;
    FlowTable& flows;
    std::vector<Channel> channels;  // by slot
    const Snapshot* settings;
    const Nanoseconds& now;  // monotonic
    uint8_t thread;
    bool ips;

    // Holds and ageing follow the capture's time in a replay, and `now` otherwise.
    Nanoseconds traffic_time = 0;
    uint16_t flow_clock = 0;  // seconds; wraps
    FlowId hidden_flow = 0;   // no_flow if a worker's flow flags are unwanted, to be ORed with an id
    std::array<RuleCount, rule_ids> rule_counts{};

    void adopt(const Snapshot& snapshot) {
        settings = &snapshot;
        hidden_flow = snapshot.rules.bypass.from_suricata ? 0 : no_flow;
        egress.enforcing = snapshot.enforcing;
    }

    bool passes_uninspected(Cause cause) const {
        const FailureSettings& failure = settings->failure;
        switch (cause) {
            case Cause::worker_down: return failure.pass_when_down;
            case Cause::orphaned:
            case Cause::predates: return failure.pass_existing;
            case Cause::fragment_limit:
            case Cause::opening_limit: return !ips;  // a sender can cause these at will
            default: return failure.pass_overload;
        }
    }

    // The disposition of a packet that cannot be inspected, under the operator's policy for that cause.
    Disposition uninspected(Cause cause, FlowId id = no_flow) const {
        if (id != no_flow && flows[id].state == FlowState::blocked)
            return egress.enforce(flows[id].exempt_disposition());
        const bool distrusted = id != no_flow && flows.extra(id).had_drop && !flows.extra(id).released;
        return egress.enforce(Disposition::uninspected(passes_uninspected(cause) && !distrusted, cause));
    }

    // In ips, Suricata would reject the rest of a TCP connection that it has missed a part of.
    void note_passed_uninspected(FlowId id, Cause cause) const {
        const Flow& flow = flows[id];
        if (ips && flow.key.is_tcp() && flow.state == FlowState::inspected)
            flows.set_state(id, FlowState::orphaned, cause);
    }
};

}  // namespace idslb
