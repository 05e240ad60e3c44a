/* A worker thread's end of one channel. */
#include "client/channel_end.h"

#include <rte_prefetch.h>
#include <rte_ring.h>

#include "idslb/ring_format.h"

void idslb_read_channel(const struct idslb_channel* channel, uint64_t* time_ns, struct idslb_batch* batch) {
    struct idslb_ring_entry entries[IDSLB_BATCH];
    const uint32_t first = channel->descriptors->cons.head;
    const unsigned count =
        rte_ring_sc_dequeue_burst_elem(channel->descriptors, entries, sizeof *entries, IDSLB_BATCH, NULL);
    for (unsigned i = 0; i < count; ++i) {
        batch->descriptors[i] = idslb_unpack(channel, entries[i], first + i, time_ns);
        rte_prefetch0(batch->descriptors[i].data);
    }
    batch->channel = channel;
    batch->count = count;
}

static bool is_plain_pass(const struct idslb_verdict* verdict) {
    return verdict->action == IDSLB_PASS && (verdict->flags | verdict->reason | verdict->rule) == 0;
}

void idslb_answer(const struct idslb_batch* batch, const struct idslb_verdict* verdicts, unsigned count) {
    if (count == 0) return; /* an idle worker leaves the RX core's copy of the counts alone */
    const struct idslb_channel* channel = batch->channel;
    struct idslb_answers answers = *channel->answers;
    for (unsigned i = 0; i < count; ++i, ++answers.answered) {
        struct idslb_verdict verdict = verdicts[i];
        if (verdict.sequence != answers.answered)
            verdict = (struct idslb_verdict){.sequence = answers.answered, .action = IDSLB_OUT_OF_TURN};
        if (!is_plain_pass(&verdict)) channel->verdicts[answers.listed++ & channel->mask] = verdict;
    }
    __atomic_store(channel->answers, &answers, __ATOMIC_RELEASE);
}
