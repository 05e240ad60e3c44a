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

/* What reading.c keeps for a worker thread. */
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
    struct lane* lane; /* NULL if it is off */
    bool is_counted;   /* by the lane */
    struct reading reading;
    bool is_judged; /* as read or unread */
};
extern _Thread_local struct inspection inspection __attribute__((tls_model("initial-exec")));

/* Suricata's seconds are a bit-field, whose width would bound the product. */
static inline uint64_t nanoseconds_of(SCTime_t time) {
    return (uint64_t)SCTIME_SECS(time) * 1000000000 + (uint64_t)SCTIME_USECS(time) * 1000;
}

/* build_check.c: exits unless this Suricata is the one whose headers we were built with. */
void refuse_other_suricata(void);
void refuse_other_flow_states(void); /* once the flow engine is set up */

/* overrides.c: the settings that sharing a suricata.yaml, or a packet, makes necessary. */
void override_settings(const struct idslb_welcome* welcome);
void set_child(SCConfNode* parent, const char* name, const char* value);
void allow_writing_in(const char* folder); /* under landlock */

/* port_names.c */
void register_port_names(void);

/* capture.c, decode.c */
void register_capture_module(int slot);
void register_decode_module(int slot);

/* bypass.c. The first two need a packet in hand, and note_flow_state() its flow locked. */
void end_earlier_flow(Packet* packet);
void note_flow_state(const Packet* packet);
bool finish_shunt(ThreadVars* thread, TmSlot* flow_worker);
void register_bypass_hooks(void);
bool belongs_to(const Packet* packet, const Flow* flow);

/* pick_up.c */
bool is_picked_up(const Packet* packet);
void put_pick_up_before(TmSlot* flow_worker);

/* lane/lane.c */
void register_lane(void);
void put_lane_before(TmSlot* flow_worker);
struct lane* open_lane(uint32_t thread, const TmSlot* flow_worker);
void close_lane(struct lane* lane);
void unsettle_flow(Flow* flow); /* detection has run on it */

/* reading.c. note_reading() needs a packet in hand that has had its updates, and its flow locked. */
void register_reading(void);
void open_reading(ThreadVars* thread, uint32_t number, const DecodeThreadVars* decoder);
void note_reading(const Packet* packet);
void count_memcap_drop(const Packet* packet);

/* totals.c */
void claim_totals(void);
void report_timeouts(struct idslb_report* report);
void review_claims(uint64_t now_ns); /* call before Suricata gets a packet of that time */
void close_claims(void);
void take_final_totals(const struct idslb_channel* channel, uint32_t flow);
void register_totals_hook(void);
void add_totals_to_netflow(void); /* once the output modules are registered */

/* rules.c. One worker follows the orders, and the upkeep thread lists the rules when they have changed. */
void list_rules(void);
void count_rules(struct idslb_report* report);
void follow_reload_orders(struct idslb_worker* worker);

/* verdict.c */
void register_verdict_hooks(void);
TmEcode start_stateless_logger(ThreadVars* thread, const void* unused, void** data);
void release_packet(Packet* packet);

#endif
