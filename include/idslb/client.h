/* SPDX-License-Identifier: BSD-3-Clause
 *
 * The worker's side of the appliance, for any DPDK secondary. A process attaches once. Each of its
 * threads then opens one worker and loops: receive a batch, answer every descriptor in order.
 * Never call rte_eal_cleanup(), and never touch a mempool. */
#ifndef IDSLB_CLIENT_H
#define IDSLB_CLIENT_H

#include <stdbool.h>
#include <stddef.h>

#include "abi.h"

#ifdef __cplusplus
extern "C" {
#endif

#define IDSLB_BATCH 64

struct idslb_client;
struct idslb_worker;

struct idslb_attach_options {
    const char* name;  /* the appliance's */
    uint32_t instance; /* or IDSLB_ANY_INSTANCE */
    bool wait;         /* for an appliance that is not running yet */
};

struct idslb_batch {
    const struct idslb_channel* channel;
    unsigned count;
    struct idslb_descriptor descriptors[IDSLB_BATCH];
};

/* Asks for slots and starts EAL. The client lasts until the process exits.
 * Returns NULL with a sentence in `error`; EAL cannot be started twice, so exit then. */
struct idslb_client* idslb_attach(const struct idslb_attach_options* options, char* error, size_t error_size);

/* Whether idslb_attach() would find a running appliance of that name compatible. Takes no slot. */
bool idslb_could_attach(const char* name, char* error, size_t error_size);

const struct idslb_welcome* idslb_appliance(const struct idslb_client* client);

/* True once the appliance has asked this process to stop, or has died. */
bool idslb_stop_requested(const struct idslb_client* client);

/* Moves the calling thread to its CPUs. Call it before the thread allocates, to get memory of their node. */
void idslb_pin(const struct idslb_client* client, uint32_t thread);

/* Moves the calling thread to its CPUs, and tells the appliance to start sending it packets.
 * `ready->kind` is set for you. Returns NULL if there is no such thread or no memory. */
struct idslb_worker* idslb_open(struct idslb_client* client, const struct idslb_report* ready);

/* Fills `batch` from one channel and returns its count. Never waits. After a batch, the time until the next
 * call is reported to the appliance as work. A thread with several workers reports under its first. */
unsigned idslb_receive(struct idslb_worker* worker, struct idslb_batch* batch);

/* Answers the next `count` descriptors of `batch`. Their data may not be touched afterwards. */
void idslb_answer(const struct idslb_batch* batch, const struct idslb_verdict* verdicts, unsigned count);

/* Call after an empty receive. Pauses for longer as idleness lasts, up to a millisecond. */
void idslb_idle(struct idslb_worker* worker);

uint64_t idslb_missed(const struct idslb_worker* worker);

/* True once after such an order has come. Answer a reload with idslb_report_reload(). */
bool idslb_take_order(struct idslb_client* client, enum idslb_order order);
void idslb_report_reload(struct idslb_worker* worker, bool reloaded, uint32_t rules_loaded,
                         uint32_t rules_failed);

/* Sends a report that is a text. It may wait for the appliance, so call it from no worker's thread, and from
 * one thread at a time. */
void idslb_report_text(struct idslb_client* client, enum idslb_report_kind kind, const char* text,
                       size_t size);

/* To stop without losing a packet: leave, go on answering until drained, then close.
 * The thread that opened a worker must close it: its exit would otherwise count as a crash. */
void idslb_leave(struct idslb_worker* worker);
bool idslb_drained(const struct idslb_worker* worker);
void idslb_close(struct idslb_worker* worker);

/* Reads the packets of a bypassed or blocked flow that its worker did not see. `sequence` is that
 * of the verdict that asked for it. False if the appliance is not counting for that verdict.
 * Any thread may call this. */
bool idslb_read_flow(const struct idslb_channel* channel, uint32_t flow, uint32_t sequence,
                     struct idslb_flow_counters* counters);

/* This build's preamble, and whether another is compatible. If not, `error` names both. */
struct idslb_preamble idslb_own_preamble(void);
bool idslb_preambles_match(const struct idslb_preamble* appliance, const struct idslb_preamble* worker,
                           char* error, size_t error_size);

#ifdef __cplusplus
}
#endif

#endif
