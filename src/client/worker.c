/* One worker thread and its channels. */
#include <limits.h>
#include <rte_ring.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "client/backoff.h"
#include "client/channel_end.h"
#include "client/client_state.h"
#include "client/load_meter.h"

/* The CPU clock is a thread's, so the workers that one thread serves have one meter. */
struct thread_load {
    struct idslb_meter meter;
    uint32_t lap; /* the one that is running */
    unsigned workers;
};

static _Thread_local struct thread_load this_thread;

struct idslb_worker {
    struct idslb_client* client;
    struct idslb_channel* channels;
    struct thread_load* load;
    bool is_threads_first;
    unsigned channel_count;
    unsigned next_channel;
    unsigned empty_polls;
    struct idslb_report report;
    uint64_t times[]; /* of each channel's latest descriptor */
};

static void report(struct idslb_worker* worker, enum idslb_report_kind kind) {
    worker->report.kind = kind;
    /* Fails only if the appliance is gone, which idslb_stop_requested() tells. */
    (void)send(worker->client->socket, &worker->report, sizeof worker->report, MSG_NOSIGNAL);
}

static void hold_for_life(pthread_mutex_t* life) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(life, &attributes);
    pthread_mutexattr_destroy(&attributes);
    pthread_mutex_lock(life);
}

void idslb_pin(const struct idslb_client* client, uint32_t thread) {
    if (thread < client->welcome.thread_count) idslb_run_on(&client->welcome.thread_cpus[thread]);
}

struct idslb_worker* idslb_open(struct idslb_client* client, const struct idslb_report* ready) {
    const struct idslb_welcome* welcome = &client->welcome;
    if (ready->thread >= welcome->thread_count) return NULL;
    const unsigned cores = welcome->shared->core_count;
    const size_t size = RTE_CACHE_LINE_ROUNDUP(sizeof(struct idslb_worker) + cores * sizeof(uint64_t));
    struct idslb_worker* worker = aligned_alloc(RTE_CACHE_LINE_SIZE, size);
    if (worker == NULL) return NULL;
    memset(worker, 0, size);
    *worker = (struct idslb_worker){
        .client = client,
        .channels = welcome->shared->channels + (size_t)welcome->seats[ready->thread] * cores,
        .load = &this_thread,
        .is_threads_first = this_thread.workers++ == 0,
        .channel_count = cores,
        .report = *ready,
    };
    idslb_pin(client, ready->thread);
    if (worker->is_threads_first) {
        idslb_start_meter(&this_thread.meter, &welcome->shared->loads[welcome->seats[ready->thread]],
                          idslb_read_clock(CLOCK_MONOTONIC), idslb_read_clock(CLOCK_THREAD_CPUTIME_ID));
    }
    hold_for_life(&worker->channels->life);
    report(worker, IDSLB_READY);
    return worker;
}

static void start_lap(struct thread_load* load, uint32_t lap) {
    idslb_end_lap(&load->meter, load->lap);
    load->lap = lap;
}

unsigned idslb_receive(struct idslb_worker* worker, struct idslb_batch* batch) {
    batch->count = 0;
    for (unsigned tried = 0; tried < worker->channel_count && batch->count == 0; ++tried) {
        const unsigned index = worker->next_channel;
        if (++worker->next_channel == worker->channel_count) worker->next_channel = 0;
        idslb_read_channel(&worker->channels[index], &worker->times[index], batch);
    }
    if (batch->count != 0) worker->empty_polls = 0;
    /* The empty polls of a round through several workers are one lap. */
    const bool lap_goes_on =
        batch->count == 0 && worker->load->lap == IDSLB_EMPTY_POLL && !worker->is_threads_first;
    if (!lap_goes_on) start_lap(worker->load, batch->count);
    return batch->count;
}

void idslb_idle(struct idslb_worker* worker) {
    const uint32_t flags = worker->client->welcome.flags;
    if (worker->empty_polls < INT_MAX) ++worker->empty_polls;
    start_lap(worker->load, IDSLB_REST);
    if ((flags & IDSLB_CROWDED) != 0) {
        idslb_back_off_crowded(worker->empty_polls);
    } else {
        idslb_back_off((flags & IDSLB_OWN_CPUS) != 0 ? 0 : worker->empty_polls);
    }
    start_lap(worker->load, IDSLB_EMPTY_POLL);
}

uint64_t idslb_missed(const struct idslb_worker* worker) {
    uint64_t missed = 0;
    for (unsigned i = 0; i < worker->channel_count; ++i) {
        missed += __atomic_load_n(&worker->channels[i].missed, __ATOMIC_RELAXED);
    }
    return missed;
}

void idslb_report_reload(struct idslb_worker* worker, bool reloaded, uint32_t rules_loaded,
                         uint32_t rules_failed) {
    worker->report.rules_loaded = rules_loaded;
    worker->report.rules_failed = rules_failed;
    report(worker, reloaded ? IDSLB_RELOADED : IDSLB_NOT_RELOADED);
}

void idslb_leave(struct idslb_worker* worker) {
    report(worker, IDSLB_LEAVING);
}

bool idslb_drained(const struct idslb_worker* worker) {
    const bool appliance_gone = idslb_stop_requested(worker->client);
    for (unsigned i = 0; i < worker->channel_count; ++i) {
        const struct idslb_channel* channel = &worker->channels[i];
        if (!appliance_gone && __atomic_load_n(&channel->closed, __ATOMIC_ACQUIRE) == 0) return false;
        if (!rte_ring_empty(channel->descriptors)) return false;
    }
    return true;
}

void idslb_close(struct idslb_worker* worker) {
    pthread_mutex_unlock(&worker->channels->life);
    --worker->load->workers;
    free(worker);
}

bool idslb_read_flow(const struct idslb_channel* channel, uint32_t flow, uint32_t sequence,
                     struct idslb_flow_counters* counters) {
    const uint16_t* claim = (const uint16_t*)(channel->flow_claims + (size_t)flow * channel->claim_stride);
    const struct idslb_packed_counters* live =
        (const struct idslb_packed_counters*)(channel->flow_counters +
                                              (size_t)flow * channel->counter_stride);
    if (__atomic_load_n(claim, __ATOMIC_ACQUIRE) != idslb_claim(sequence)) return false;
    struct idslb_packed_counters read;
    for (unsigned end = 0; end < 2; ++end) {
        read.packets[end] = __atomic_load_n(&live->packets[end], __ATOMIC_RELAXED);
        read.bytes[end] = __atomic_load_n(&live->bytes[end], __ATOMIC_RELAXED);
    }
    read.last_time_ns = __atomic_load_n(&live->last_time_ns, __ATOMIC_RELAXED);
    /* The entry may have gone to another flow meanwhile. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (__atomic_load_n(claim, __ATOMIC_RELAXED) != idslb_claim(sequence)) return false;
    *counters = idslb_unpack_counters(&read);
    return true;
}
