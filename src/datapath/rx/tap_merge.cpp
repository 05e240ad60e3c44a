#include "datapath/rx/tap_merge.hpp"

#include <algorithm>

namespace idslb {

// An empty lane proves that it has nothing earlier only if it was found empty after the candidate
// was read. A lane that we emptied ourselves may have more waiting.
TapMerge::Lane* TapMerge::earliest() {
    Lane* best = nullptr;
    for (Lane& lane : lanes_) {
        if (lane.is_empty()) continue;
        if (best == nullptr ||
            timestamp_.or_zero(lane.mbufs[lane.next]) < timestamp_.or_zero(best->mbufs[best->next]))
            best = &lane;
    }
    const auto in_doubt = [best](const Lane& lane) {
        return lane.is_empty() && (lane.count != 0 || lane.polled < best->polled);
    };
    return best == nullptr || std::ranges::any_of(lanes_, in_doubt) ? nullptr : best;
}

size_t TapMerge::receive(Arrivals& arrivals, bool poll) {
    size_t count = 0;
    for (unsigned round = 0; round < 4 && count < burst_size; ++round) {
        for (Lane& lane : lanes_) {
            if (!lane.is_empty()) continue;
            lane.count = poll ? lane.queue.port->receive(lane.queue.id, lane.mbufs) : 0;
            lane.next = 0;
            lane.polled = ++polls_;
        }
        if (is_empty()) break;
        for (Lane* lane = earliest(); lane != nullptr && count < burst_size; lane = earliest()) {
            arrivals.mbufs[count] = lane->mbufs[lane->next++];
            arrivals.ports[count++] = lane->queue.port_index;
        }
    }
    return count;
}

bool TapMerge::can_wait() const {
    return std::ranges::all_of(lanes_,
                               [](const Lane& lane) { return lane.queue.port->can_wait(lane.queue.id); });
}

bool TapMerge::is_empty() const {
    return std::ranges::all_of(lanes_, &Lane::is_empty);
}

}  // namespace idslb
