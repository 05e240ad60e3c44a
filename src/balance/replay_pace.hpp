#pragma once

#include <cstddef>
#include <cstdint>

#include "base/clock.hpp"

namespace idslb {

// What the packet path still holds of a port's packets.
struct PathLoad {
    Nanoseconds now = 0;
    uint64_t awaiting_verdict = 0;
    uint64_t awaiting_inspection = 0;  // forwarded first, and on their way back
    uint64_t awaiting_copy = 0;
    bool makes_copies = false;
    uint64_t since_flow_verdict = 0;  // packets read since a verdict last bypassed or blocked a flow
};

// Decides how fast a port reads packets that can wait, so that no worker or copier is ever full.
class ReplayPace {
public:
    // The RX core calls this before each pass, and the port calls the next two around each read.
    void note_load(const PathLoad& load);
    size_t allowance() const { return allowance_; }
    void note_read(size_t packets);

    // Whether the last read found nothing, and no later one will until held fragments are let go.
    bool is_stalled() const { return is_stalled_; }

private:
    PathLoad load_;
    size_t allowance_ = 0;
    Nanoseconds last_progress_ = 0;
    bool is_stalled_ = false;
};

}  // namespace idslb
