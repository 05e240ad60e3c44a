/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef IDSLB_PLUGIN_H
#define IDSLB_PLUGIN_H

#include "suricata-common.h"

#include "decode.h"
#include "tm-threads.h"

#include "idslb/client.h"

/* Set once, before any worker thread starts. */
extern struct idslb_client* appliance;

/* The packet that a worker thread has in hand. Suricata finishes with it, and with all that it
 * finds inside, on that thread and before it takes the next. */
struct inspection {
    const struct idslb_channel* channel;
    const struct idslb_descriptor* descriptor; /* NULL between packets */
    struct idslb_verdict verdict;
};
extern _Thread_local struct inspection inspection;

/* build_check.c: exits unless this Suricata is the one whose headers we were built with. */
void refuse_other_suricata(void);

/* overrides.c: the settings that sharing a suricata.yaml, or a packet, makes necessary. */
void override_settings(const struct idslb_welcome* welcome);

/* capture.c, decode.c */
void register_capture_module(int slot);
void register_decode_module(int slot);

/* verdict.c */
void register_verdict_hooks(void);
TmEcode start_stateless_logger(ThreadVars* thread, const void* unused, void** data);
void release_lent_packet(Packet* packet);

#endif
