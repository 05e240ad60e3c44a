#pragma once

#include "channel/channel.hpp"
#include "datapath/egress.hpp"
#include "datapath/snapshot.hpp"
#include "flow/flow_table.hpp"

namespace idslb {

// What the stages of one RX core share. Only that core's thread touches it.
struct RxContext {
    const Wiring& wiring;
    Counters& counters;
    Bin& bin;
    Egress& egress;
    FlowTable& flows;
    std::vector<Channel> channels;  // by seat
    const Snapshot* settings;
    const Nanoseconds& now;  // monotonic
    uint8_t thread;
    bool ips;

    // Holds and ageing follow the capture's time in a replay, and `now` otherwise.
    Nanoseconds traffic_time = 0;
    uint16_t flow_clock = 0;  // seconds; wraps

    // The fate of a packet that cannot be inspected, under the operator's policy for that cause.
    Fate uninspected(Cause cause) const {
        const FailureSettings& failure = settings->failure;
        switch (cause) {
            case Cause::worker_down: return Fate::uninspected(failure.pass_when_down, cause);
            case Cause::orphaned: return Fate::uninspected(failure.pass_existing, cause);
            case Cause::fragment_limit:
                return Fate::uninspected(!ips, cause);  // a sender can cause this at will
            default: return Fate::uninspected(failure.pass_overload, cause);
        }
    }

    // In ips, Suricata would reject the rest of a TCP connection that it has missed a part of.
    void note_passed_uninspected(FlowId id, Cause cause) const {
        const Flow& flow = flows[id];
        if (ips && flow.key.is_tcp() && flow.state == FlowState::inspected)
            flows.set_state(id, FlowState::orphaned, cause);
    }
};

}  // namespace idslb
