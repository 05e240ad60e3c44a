/* SPDX-License-Identifier: GPL-2.0-only
 *
 * All that capture/ may call in internals/, where the plugin reads and writes Suricata's private state. */
#ifndef IDSLB_HOOKS_H
#define IDSLB_HOOKS_H

#include "capture/plugin.h"

/* actions.c. name_signatures() completes the verdict on a frame, once Suricata has finished with that. */
void register_actions(void);
void follow_flow_drop(const Packet* packet); /* after detection, with its flow locked */
void watch_actions(void); /* once the keywords are registered, and before any rule is read */
void name_signatures(struct idslb_verdict* verdict);

/* build_check.c: exits unless this Suricata is the one whose headers we were built with. */
void refuse_other_suricata(void);
void refuse_other_flow_states(void); /* once the flow engine is set up */

/* rules.c. One worker follows the orders. */
void count_rules(struct idslb_report* report);
void follow_reload_orders(struct idslb_worker* worker);
void await_reload(void); /* before that worker ends */

/* flows/bypass.c. The first three need a packet in hand, and note_flow_state() its flow locked. */
void end_allowed_flow(Packet* packet);
void end_earlier_flow(Packet* packet);
void note_flow_state(const Packet* packet);
bool finish_shunt(ThreadVars* thread, TmSlot* flow_worker);
void register_bypass_hooks(void);

/* flows/totals.c */
void claim_totals(void);
void report_timeouts(struct idslb_report* report);
void review_claims(uint64_t now_ns); /* call before Suricata gets a packet of that time */
void close_claims(void);
void take_final_totals(const struct idslb_channel* channel, uint32_t flow);
void add_totals_to_netflow(void); /* once the output modules are registered */

/* lane/ */
void register_lane(void);
void report_lane_facts(void); /* before any worker thread starts */
void put_lane_before(TmSlot* flow_worker);
void watch_lane(void); /* once Suricata's own loggers are registered */
void open_lane(ThreadVars* thread, uint32_t number, const TmSlot* decoder);
void close_lane(void);
void unsettle_flow(Flow* flow); /* detection has run on it */

/* short_path/. The second takes a packet of that batch, or returns false and leaves it untouched. */
void look_ahead(const struct idslb_batch* batch);
bool take_short_path(const struct idslb_descriptor* descriptor, SCTime_t time, const LiveDevice* link);

/* logs/watch.c. It runs before Suricata sets up its outputs. */
void watch_outputs(void);

/* pick_up/ */
void put_pick_up_before(TmSlot* flow_worker);
void register_turns(void);
void forget_carried_conversation(void); /* before each picked-up packet */
void close_recogniser(void);

/* pick_up/reading.c. note_reading() needs a packet in hand that has had its updates, and its flow locked. */
void register_reading(void);
void open_reading(ThreadVars* thread, uint32_t number, const DecodeThreadVars* decoder);
void note_reading(const Packet* packet);
void count_memcap_drop(const Packet* packet);

/* sharing/. The first two run as root, before Suricata reads its outputs. The upkeep thread calls the rest of
 * that folder from time to time. */
void arrange_outputs(void);
void prepare_datasets(const char* appliance_name);
void start_upkeep(void);
void stop_upkeep(void);

#endif
