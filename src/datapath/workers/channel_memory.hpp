#pragma once

#include <cstddef>

#include "idslb/ring_format.h"

namespace idslb {

// Where the parts of one channel lie in shared memory.
struct ChannelMemory {
    // `start` has ChannelShape::channel_bytes(). `ring_size` is a power of two.
    ChannelMemory(std::byte* start, uint32_t ring_size);

    // Empties the channel, and tells its next worker where the parts are.
    void reset(idslb_channel& shared) const;

    uint32_t mask;
    idslb_answers* answers;
    rte_ring* ring;
    idslb_ring_entry* entries;  // the ring's own
    uint64_t* times;
    idslb_inner* inners;
    idslb_verdict* verdicts;
};

}  // namespace idslb
