/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Takes the drop out of a match that the operator allows, and tells the appliance which signatures dropped.
 *
 * Suricata runs a signature's `tag` keywords after its thresholds and just before it applies its action: see
 * PacketAlertFinalizeProcessQueue(). So every signature gets one more keyword in that list when it is parsed.
 * What that changes is what Suricata then does and logs, and nothing has to be undone. */
#include "internals/internals.h"

#include "action-globals.h"
#include "detect-engine-helper.h"
#include "detect-parse.h"
#include "detect.h"
#include "flow-storage.h"

/* For the frame in hand, with all that Suricata finds in it. A sid is never 0. */
static _Thread_local struct matches {
    uint32_t allowed;
    uint32_t dropping;
    bool has_other_drop;
} matches __attribute__((tls_model("initial-exec")));

/* What made Suricata drop a whole flow. It lies in the flow's storage slot itself. */
struct flow_drop {
    uint32_t sid; /* 0 if no signature did */
    uint32_t has_other_cause;
};

static FlowStorageId storage;
static uint16_t keyword;
static int (*parse_sid)(DetectEngineCtx*, Signature*, const char*);

/* The queue has an entry for each transaction that matched, and a rate_filter may have changed its action. */
static bool would_drop(const DetectEngineThreadCtx* detector, const Signature* signature) {
    for (uint16_t i = 0; i < detector->alert_queue_size; ++i) {
        const PacketAlert* match = &detector->alert_queue[i];
        if (match->s == signature && (match->action & ACTION_DROP_REJECT) != 0) return true;
    }
    return false;
}

/* eve's drop record may name the first signature that was queued with a drop. */
static void name_another_drop(const DetectEngineThreadCtx* detector, Packet* packet) {
    PacketAlertRecycle(&packet->alerts.drop, 1);
    packet->alerts.drop.action = 0;
    for (uint16_t i = 0; i < detector->alert_queue_size; ++i) {
        if ((detector->alert_queue[i].action & ACTION_DROP) == 0) continue;
        packet->alerts.drop = detector->alert_queue[i];
        packet->alerts.drop.json_info = NULL; /* the queue owns it */
        return;
    }
}

static void only_alert(DetectEngineThreadCtx* detector, Packet* packet, const Signature* signature) {
    for (uint16_t i = 0; i < detector->alert_queue_size; ++i) {
        PacketAlert* match = &detector->alert_queue[i];
        if (match->s == signature && (match->action & ACTION_DROP_REJECT) != 0)
            match->action = signature->action & ACTION_ALERT;
    }
    if (packet->alerts.drop.action != 0 && packet->alerts.drop.s == signature)
        name_another_drop(detector, packet);
}

/* Flows that have timed out are flushed between frames, and in the middle of another flow's. */
static bool is_of_frame_in_hand(const Packet* packet) {
    if (packet->pkt_src == PKT_SRC_FFR)
        return inspection.shunted != NULL && packet->flow == inspection.shunted;
    return inspection.descriptor != NULL;
}

static int before_action(DetectEngineThreadCtx* detector, Packet* packet, const Signature* signature,
                         const SigMatchCtx* unused) {
    (void)unused;
    if (!would_drop(detector, signature)) return 1;
    /* Suricata takes a firewall rule's action from the rule itself. */
    const bool is_firewall_rule = (signature->flags & SIG_FLAG_FIREWALL) != 0;
    const bool allows = !is_firewall_rule && is_allowed(signature->id, packet);
    if (allows) only_alert(detector, packet, signature);
    if (!is_of_frame_in_hand(packet)) return 1;

    if (allows) {
        matches.allowed = signature->id;
    } else if (matches.dropping == 0) {
        matches.dropping = signature->id;
    }
    if (!allows && (is_firewall_rule || matches.dropping != signature->id)) matches.has_other_drop = true;
    return 1;
}

static struct flow_drop drop_of(const Flow* flow) {
    struct flow_drop drop;
    _Static_assert(sizeof drop == sizeof *flow->storage, "it fills the slot");
    memcpy(&drop, &flow->storage[storage.id], sizeof drop);
    return drop;
}

/* The appliance takes no verdict on a fragment for one on its flow, so later packets name the signature too.
 */
void follow_flow_drop(const Packet* packet) {
    if (packet->flow == NULL || (packet->flow->flags & FLOW_ACTION_DROP) == 0) return;
    const struct flow_drop earlier = drop_of(packet->flow);
    if (earlier.sid != 0) {
        const bool differs = matches.dropping != 0 && matches.dropping != earlier.sid;
        if (differs || earlier.has_other_cause != 0) matches.has_other_drop = true;
        if (matches.dropping == 0) matches.dropping = earlier.sid;
    } else if (inspection.verdict.reason == IDSLB_REASON_RULE) {
        const struct flow_drop drop = {matches.dropping, matches.has_other_drop};
        memcpy(&packet->flow->storage[storage.id], &drop, sizeof drop);
    }
}

bool is_drop_allowed(const Flow* flow, const Packet* packet) {
    const struct flow_drop drop = drop_of(flow);
    return drop.sid != 0 && drop.has_other_cause == 0 && is_allowed(drop.sid, packet);
}

void name_signatures(struct idslb_verdict* verdict) {
    const struct matches found = matches;
    matches = (struct matches){0};
    if (verdict->action == IDSLB_PASS) {
        if (found.allowed != 0) verdict->rule = found.allowed;
        return;
    }
    if (found.dropping != 0) verdict->rule = found.dropping;
    if (found.has_other_drop) verdict->flags |= IDSLB_OTHER_CAUSE;
}

/* Every signature has a sid. */
static int parse_sid_and_add_keyword(DetectEngineCtx* engine, Signature* signature, const char* text) {
    if (engine->type == DETECT_ENGINE_TYPE_TENANT) note_tenant(engine->tenant_id);
    if (parse_sid(engine, signature, text) != 0) return -1;
    SigMatch* added = SCSigMatchAppendSMToList(engine, signature, keyword, NULL, DETECT_SM_LIST_TMATCH);
    if (added == NULL) return -1;
    added->idx = 0; /* or a `prefilter` after the sid would take it for the keyword before */
    return 0;
}

static void keep_drop(void* drop) {
    (void)drop;
}

void register_actions(void) {
    storage = FlowStorageRegister("idslb-drop", sizeof(void*), NULL, keep_drop);
    if (storage.id < 0) FatalError("cannot register the flow storage for allowances");
}

void watch_actions(void) {
    const int id = SCDetectHelperNewKeywordId();
    if (id < 0) FatalError("cannot register the keyword for allowances");
    keyword = (uint16_t)id;
    sigmatch_table[keyword].Match = before_action; /* it has no name, so no rule can spell it */
    parse_sid = sigmatch_table[DETECT_SID].Setup;
    sigmatch_table[DETECT_SID].Setup = parse_sid_and_add_keyword;
}
