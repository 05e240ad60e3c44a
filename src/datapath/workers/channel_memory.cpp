#include "datapath/workers/channel_memory.hpp"

#include <rte_ring.h>

#include "balance/memory_plan.hpp"

namespace idslb {

static_assert(sizeof(rte_ring) <= ChannelShape::ring_header_bytes);
// Each has five bits in a ring entry.
static_assert(max_ports <= 32 && TunnelSettings::max_depth < 32);

ChannelMemory::ChannelMemory(std::byte* start, uint32_t ring_size)
    : mask(ring_size - 1),
      answers(reinterpret_cast<idslb_answers*>(start)),
      ring(reinterpret_cast<rte_ring*>(start + ChannelShape::answers_bytes)),
      entries(reinterpret_cast<idslb_ring_entry*>(ring + 1)),
      times(reinterpret_cast<uint64_t*>(entries + ring_size)),
      inners(reinterpret_cast<idslb_inner*>(times + ring_size)),
      verdicts(reinterpret_cast<idslb_verdict*>(inners + ring_size)) {}

void ChannelMemory::reset(idslb_channel& shared) const {
    rte_ring_init(ring, "descriptors", mask + 1, RING_F_SP_ENQ | RING_F_SC_DEQ);
    *answers = {};
    shared.descriptors = ring;
    shared.answers = answers;
    shared.verdicts = verdicts;
    shared.times = times;
    shared.inners = inners;
    shared.mask = mask;
    shared.closed = 0;
    shared.life = {};
}

}  // namespace idslb
