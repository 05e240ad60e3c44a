#include "balance/replay_pace.hpp"

#include <algorithm>

namespace idslb {

void ReplayPace::note_load(const PathLoad& load) {
    constexpr uint64_t most_awaiting_copy = 1024;
    load_ = load;
    is_stalled_ = false;
    allowance_ = 0;
    // Few packets are in flight after a verdict on a flow, so that such verdicts take effect as promptly as
    // on a wire. While none comes the window opens, for speed.
    const uint64_t window = std::clamp<uint64_t>(load.since_flow_verdict / 64, 8, 512);
    if (load.awaiting_verdict > window) return;
    if (load.awaiting_inspection != 0) return;
    if (load.awaiting_copy > most_awaiting_copy) return;
    allowance_ = window;
}

void ReplayPace::note_read(size_t packets) {
    // The load does not show these packets until the next pass.
    allowance_ = 0;
    const bool will_free_buffers = load_.awaiting_verdict != 0 || load_.awaiting_copy != 0;
    if (packets != 0 || will_free_buffers) {
        last_progress_ = load_.now;
        return;
    }
    // A copier may still hold a batch of buffers, which its backlog does not show.
    is_stalled_ = !load_.makes_copies || load_.now - last_progress_ > second;
}

}  // namespace idslb
