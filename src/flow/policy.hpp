#pragma once

#include "config/settings.hpp"
#include "idslb/abi.h"
#include "rules/rule_set.hpp"

namespace idslb {

class EarlierVerdicts;

// An operator's command with no time limit, kept for flows in tunnels. Their entries lack the outer
// headers, so the command can be matched only against their next packet.
struct PendingCommand {
    Rule rule;
    Nanoseconds issued = UINT64_MAX;  // when the last flow was told; until then, the far future
};

// All that the state machine goes by besides the flow itself.
struct FlowPolicy {
    Parser parser{{}, 0, true};
    Mode mode = Mode::ids;
    bool misses_packets = true;  // or else every packet reaches its worker, and nothing is picked up
    bool has_sides = true;       // or else both ends of a connection arrive on one port
    FailureSettings failure{};
    FlowTimeouts timeouts{};
    idslb_flow_timeouts worker_timeouts{};
    RuleSet rules{};
    std::vector<PendingCommand> commands{};  // the oldest first
    bool enforcing = true;
    Nanoseconds adopt_until = 0;
    std::shared_ptr<const EarlierVerdicts> earlier{};  // null if there are none

    bool ips() const { return mode == Mode::ips; }
    bool slows_senders() const {
        return ips() && enforcing && misses_packets && failure.overload == Overload::slow;
    }
    // A change of mode or a release must end no connection, whatever becomes of them after a failure.
    ExistingConnections existing_for(bool is_owed_pick_up) const {
        return is_owed_pick_up && ips() ? ExistingConnections::inspect : failure.existing;
    }
    // Whether a connection that shows up in mid-stream may be one whose start the appliance has missed.
    bool adopts(Nanoseconds now) const {
        return failure.adopts && misses_packets && (failure.adopts_always || now < adopt_until);
    }
    // Whether a connection may come from another appliance at any time, or come back from one.
    bool shares_link() const { return failure.adopts_always && ips() && failure.adopts && misses_packets; }
    bool passes(Disposition disposition) const { return disposition.passes() || !enforcing; }

    // For a packet that cannot be inspected.
    bool passes_uninspected(Cause cause) const {
        switch (cause) {
            case Cause::worker_down: return failure.pass_when_down;
            case Cause::orphaned:
            case Cause::predates: return failure.existing == ExistingConnections::pass || !ips();
            case Cause::fragment_limit:
            case Cause::opening_limit:  // a sender can cause these two at will
            case Cause::slowed: return !ips();
            default: return failure.overload == Overload::pass;
        }
    }
};

}  // namespace idslb
