/* SPDX-License-Identifier: GPL-2.0-only
 *
 * What the parts of internals/ call in one another, beyond the hooks. */
#ifndef IDSLB_INTERNALS_H
#define IDSLB_INTERNALS_H

#include "internals/hooks.h"

/* build_check.c: whether reviewed.txt lists this Suricata. */
bool is_reviewed_release(void);

/* actions.c: whether one signature alone has dropped the flow, and is allowed for this packet of it. */
bool is_drop_allowed(const Flow* flow, const Packet* packet);

/* rules.c. The upkeep thread lists the rules when they have changed. */
void list_rules(void);
void note_tenant(uint32_t id); /* whose rules are being read */

/* flows/ */
bool belongs_to(const Packet* packet, const Flow* flow);
void register_totals_hook(void);

/* short_path/scanner.c. The upkeep thread compiles what the workers have ordered. */
void compile_scanners(void);

/* pick_up/reading.c. The stream engine took an ordinary segment, in a session that has had nothing amiss. */
bool is_ordinary_segment(const Packet* packet);
void count_read_payload(uint32_t bytes);

/* pick_up/pick_up.c */
bool is_picked_up(const Packet* packet);

#endif
