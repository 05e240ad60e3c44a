/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef IDSLB_PLUGIN_H
#define IDSLB_PLUGIN_H

#include "suricata-common.h"

#include "conf.h"
#include "decode.h"
#include "tm-threads.h"

#include "idslb/client.h"

/* For a counter in shared memory that only this thread writes. The appliance reads at any time. */
#define ADD(counter, amount) __atomic_store_n(&(counter), (counter) + (amount), __ATOMIC_RELAXED)

/* Set once, before any worker thread starts. */
extern struct idslb_client* appliance;

/* What internals/pick_up/reading.c keeps for a worker thread. */
struct reading {
    struct idslb_reading_counters* counters;
    ThreadVars* thread;
    const DecodeThreadVars* decoder;
    uint64_t fragments_lost;
};

/* The packet that a worker thread has in hand. Suricata finishes with it, and with all that it
 * finds inside, on that thread and before it takes the next. */
struct inspection {
    const struct idslb_channel* channel;
    const struct idslb_descriptor* descriptor; /* NULL between packets */
    struct idslb_verdict verdict;
    uint8_t deepest;         /* tunnel level so far */
    Flow* shunted;           /* to be flushed and bypassed once the packet is done */
    Flow* claimed;           /* to get its totals from the appliance, once the packet is logged */
    uint32_t claimed_length; /* of its packet, without any tunnel */
    bool claimed_to_server;
    struct lane* lane;             /* NULL if it is off */
    struct short_path* short_path; /* likewise */
    bool is_counted;               /* by the lane */
    struct reading reading;
    bool is_judged; /* as read or unread */
};
/* This model is the quickest, but all of the plugin's thread-local data must then fit in about 1 KiB. */
extern _Thread_local struct inspection inspection __attribute__((tls_model("initial-exec")));

/* Suricata's seconds are a bit-field, whose width would bound the product. */
static inline uint64_t nanoseconds_of(SCTime_t time) {
    return (uint64_t)SCTIME_SECS(time) * 1000000000 + (uint64_t)SCTIME_USECS(time) * 1000;
}

/* overrides.c: the settings that sharing a suricata.yaml, or a packet, makes necessary. */
void override_settings(const struct idslb_welcome* welcome);
void set_child(SCConfNode* parent, const char* name, const char* value);
void allow_writing_in(const char* folder); /* under landlock */

/* allowances.c: whether that signature is to alert on the packet, and not drop it. */
bool is_allowed(uint32_t sid, const Packet* packet);
bool has_allowances(void);

/* tenants.c */
void take_over_tenants(void);

/* port_names.c */
void register_port_names(void);

/* capture.c, decode.c */
void register_capture_module(int slot);
void register_decode_module(int slot);

/* verdict.c */
void register_verdict_hooks(void);
TmEcode start_stateless_logger(ThreadVars* thread, const void* unused, void** data);
void release_packet(Packet* packet);

#endif
