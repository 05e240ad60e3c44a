#include "client/load_meter.h"

enum {
    settle_after_ns = 1000000,
    /* No thread leaves its CPU and is back sooner. */
    shortest_absence_ns = 5000,
    /* An empty poll is far quicker, even with cold caches, so a longer one did something else too. */
    shortest_upkeep_ns = 50000,
};

void idslb_start_meter(struct idslb_meter* meter, struct idslb_load* total, uint64_t now, uint64_t cpu_time) {
    *meter = (struct idslb_meter){.total = total, .lap_start = now, .settled_at = now, .cpu_time = cpu_time};
    /* A slot's earlier threads may have left a round unfinished. */
    meter->batches_in_round = (unsigned)(total->batches % IDSLB_BATCHES_IN_A_ROUND);
    meter->quickest_ns = UINT64_MAX;
}

static void note_batch(struct idslb_meter* meter, uint64_t packets, uint64_t length) {
    struct idslb_load* load = &meter->unsettled;
    ++load->batches;
    load->packets += packets;
    load->batch_ns += length;
    load->squares += packets * packets;
    load->products += packets * length;
    if (length < meter->quickest_ns) meter->quickest_ns = length;
    if (++meter->batches_in_round < IDSLB_BATCHES_IN_A_ROUND) return;
    load->quickest_ns += meter->quickest_ns;
    meter->quickest_ns = UINT64_MAX;
    meter->batches_in_round = 0;
}

bool idslb_note_lap(struct idslb_meter* meter, uint32_t lap, uint64_t now) {
    const uint64_t length = now - meter->lap_start;
    meter->lap_start = now;
    if (lap != IDSLB_EMPTY_POLL && lap != IDSLB_REST) {
        note_batch(meter, lap, length);
    } else if (lap == IDSLB_EMPTY_POLL && length >= shortest_upkeep_ns) {
        meter->unsettled.upkeep_ns += length;
    } else if (length >= shortest_absence_ns) {
        meter->away_ns += length;
    }
    return now - meter->settled_at >= settle_after_ns;
}

/* Takes as much of `absent` out of `laps` as those can hold, and returns that much. */
static uint64_t take_out(uint64_t* laps, uint64_t* absent) {
    const uint64_t taken = *laps < *absent ? *laps : *absent;
    *laps -= taken;
    *absent -= taken;
    return taken;
}

static void add_to_total(uint64_t* total, uint64_t more) {
    __atomic_store_n(total, *total + more, __ATOMIC_RELAXED);
}

/* The CPU clock does not tell in which lap the thread was absent. Idle laps are the likeliest. */
void idslb_settle(struct idslb_meter* meter, uint64_t cpu_time) {
    struct idslb_load* load = &meter->unsettled;
    const uint64_t elapsed = meter->lap_start - meter->settled_at;
    const uint64_t running = cpu_time - meter->cpu_time;
    uint64_t absent = elapsed > running ? elapsed - running : 0;
    take_out(&meter->away_ns, &absent);
    take_out(&load->upkeep_ns, &absent);
    load->stalled_ns = take_out(&load->batch_ns, &absent);
    if (load->stalled_ns != 0) {
        const double kept = (double)load->batch_ns / (double)(load->batch_ns + load->stalled_ns);
        load->products = (uint64_t)(kept * (double)load->products);
    }

    struct idslb_load* total = meter->total;
    add_to_total(&total->batches, load->batches);
    add_to_total(&total->packets, load->packets);
    add_to_total(&total->batch_ns, load->batch_ns);
    add_to_total(&total->squares, load->squares);
    add_to_total(&total->products, load->products);
    add_to_total(&total->quickest_ns, load->quickest_ns);
    add_to_total(&total->upkeep_ns, load->upkeep_ns);
    add_to_total(&total->stalled_ns, load->stalled_ns);
    *load = (struct idslb_load){0};
    meter->away_ns = 0;
    meter->settled_at = meter->lap_start;
    meter->cpu_time = cpu_time;
}

struct idslb_load idslb_read_load(const struct idslb_load* total) {
    return (struct idslb_load){
        .batches = __atomic_load_n(&total->batches, __ATOMIC_RELAXED),
        .packets = __atomic_load_n(&total->packets, __ATOMIC_RELAXED),
        .batch_ns = __atomic_load_n(&total->batch_ns, __ATOMIC_RELAXED),
        .squares = __atomic_load_n(&total->squares, __ATOMIC_RELAXED),
        .products = __atomic_load_n(&total->products, __ATOMIC_RELAXED),
        .quickest_ns = __atomic_load_n(&total->quickest_ns, __ATOMIC_RELAXED),
        .upkeep_ns = __atomic_load_n(&total->upkeep_ns, __ATOMIC_RELAXED),
        .stalled_ns = __atomic_load_n(&total->stalled_ns, __ATOMIC_RELAXED),
    };
}
