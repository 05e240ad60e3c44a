#pragma once

#include "datapath/tx/egress.hpp"
#include "packet/duplicate_filter.hpp"

namespace idslb {

// Ends the duplicates among a core's own packets. Both copies have the same addresses, so the same owner.
class Duplicates {
public:
    // With a window of 0 it is off.
    Duplicates(Nanoseconds window, Egress& egress);

    bool is_on() const { return filter_.has_value(); }
    // Moves the other packets to the front, and returns their number. At most a burst.
    size_t remove(std::span<Packet> packets);

private:
    std::optional<DuplicateFilter> filter_;
    Egress& egress_;
};

}  // namespace idslb
