#pragma once

#include <atomic>
#include <span>
#include <unordered_map>

#include "base/clock.hpp"
#include "base/pinned.hpp"
#include "config/settings.hpp"
#include "flow/stored/stored_verdict.hpp"

namespace idslb {

// The verdicts of the run before, which a flow is given back with its first packet. All cores read the
// table at once, and nothing in it changes but each entry's `standing`.
class EarlierVerdicts : Pinned {
public:
    enum class Standing : uint8_t {
        holds,
        released,  // the connection is picked up, as any other that is released
        over,      // another flow has taken its place
    };
    struct Entry {
        StoredVerdict verdict;
        Nanoseconds until = 0;
        mutable std::atomic<Standing> standing = Standing::holds;
    };
    using Entries = std::unordered_map<FlowName, Entry, LastingNameHash>;

    // Nobody has seen whether a flow was idle while no appliance ran, so its timeout starts `now`.
    EarlierVerdicts(std::span<const StoredVerdict> verdicts, const FlowTimeouts& timeouts, Nanoseconds now,
                    uint64_t secret);

    // Null if there is none, or it is over.
    const Entry* find(const FlowName& flow, Nanoseconds now) const;
    const Entries& entries() const { return entries_; }

private:
    Entries entries_;
};

}  // namespace idslb
