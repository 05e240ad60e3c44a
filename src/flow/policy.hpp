#pragma once

#include "config/settings.hpp"
#include "rules/rule_set.hpp"

namespace idslb {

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
    bool replay = false;
    FailureSettings failure{};
    FlowTimeouts timeouts{};
    RuleSet rules{};
    std::vector<PendingCommand> commands{};  // the oldest first
    bool enforcing = true;
    Nanoseconds adopt_until = 0;

    bool ips() const { return mode == Mode::ips; }
    bool slows_senders() const { return ips() && enforcing && !replay && failure.overload == Overload::slow; }
    // A change of mode must end no connection, whatever becomes of them after a failure.
    ExistingConnections existing_for(bool predates_ips) const {
        return predates_ips && ips() ? ExistingConnections::inspect : failure.existing;
    }
    bool passes(Disposition disposition) const { return disposition.passes() || !enforcing; }

    // For a packet that cannot be inspected.
    bool passes_uninspected(Cause cause, bool is_tcp) const {
        switch (cause) {
            case Cause::worker_down: return failure.pass_when_down;
            case Cause::orphaned:
            case Cause::predates: return failure.existing == ExistingConnections::pass || !ips();
            case Cause::fragment_limit:
            case Cause::opening_limit:  // a sender can cause these two at will
            case Cause::slowed: return !ips();
            default:
                return failure.overload == Overload::pass ||
                       (failure.overload == Overload::slow && failure.pass_when_down && !is_tcp);
        }
    }
};

}  // namespace idslb
