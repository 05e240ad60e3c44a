/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Turns what Suricata did to a packet into a verdict. */
#include "capture/plugin.h"
#include "internals/hooks.h"

#include "action-globals.h"
#include "detect.h"
#include "output-packet.h"
#include "packet.h"
#include "suricata.h"

_Thread_local struct inspection inspection;

static uint16_t reason_for(const Packet* packet) {
    switch (packet->drop_reason) {
        case PKT_DROP_REASON_RULES:
        case PKT_DROP_REASON_RULES_THRESHOLD:
        case PKT_DROP_REASON_FW_RULES: return IDSLB_REASON_RULE;
        case PKT_DROP_REASON_FLOW_DROP:
        case PKT_DROP_REASON_EP_FLOW_DROP:
        case PKT_DROP_REASON_FW_FLOW_DROP: return IDSLB_REASON_FLOW;
        case PKT_DROP_REASON_STREAM_MIDSTREAM: return IDSLB_REASON_MIDSTREAM;
        case PKT_DROP_REASON_DECODE_ERROR:
        case PKT_DROP_REASON_DEFRAG_ERROR:
        case PKT_DROP_REASON_APPLAYER_ERROR:
        case PKT_DROP_REASON_STREAM_ERROR:
        case PKT_DROP_REASON_STREAM_URG: return IDSLB_REASON_INVALID;
        case PKT_DROP_REASON_DEFRAG_MEMCAP:
        case PKT_DROP_REASON_FLOW_MEMCAP:
        case PKT_DROP_REASON_APPLAYER_MEMCAP:
        case PKT_DROP_REASON_STREAM_MEMCAP:
        case PKT_DROP_REASON_STREAM_REASSEMBLY: return IDSLB_REASON_MEMCAP;
        default: return IDSLB_REASON_OTHER;
    }
}

static void note_reject(const Packet* packet) {
    struct idslb_verdict* verdict = &inspection.verdict;
    if (PacketCheckAction(packet, ACTION_REJECT | ACTION_REJECT_BOTH)) verdict->flags |= IDSLB_REJECT_SOURCE;
    if (PacketCheckAction(packet, ACTION_REJECT_DST | ACTION_REJECT_BOTH))
        verdict->flags |= IDSLB_REJECT_DESTINATION;
}

/* Inner and reassembled packets come here before the frame that carried them, which shows only
 * that something inside was dropped. So the first drop is the one that knows why. */
static void note_drop(const Packet* packet) {
    struct idslb_verdict* verdict = &inspection.verdict;
    if (verdict->reason != IDSLB_REASON_NONE || !PacketCheckAction(packet, ACTION_DROP)) return;
    verdict->reason = reason_for(packet);
    if (verdict->reason == IDSLB_REASON_MEMCAP && inspection.descriptor != NULL) count_memcap_drop(packet);
    if (packet->alerts.drop.s != NULL && packet->alerts.drop.action != 0)
        verdict->rule = packet->alerts.drop.s->id;
    note_reject(packet);
}

/* A packet logger's condition is the one hook that runs after detection with the flow locked. */
static bool after_detection(ThreadVars* thread, void* unused, const Packet* packet) {
    (void)thread;
    (void)unused;
    if (packet->flow != NULL) unsettle_flow(packet->flow);
    if (inspection.descriptor == NULL || PKT_IS_PSEUDOPKT(packet)) return false;
    if (EngineModeIsIPS()) note_drop(packet);
    follow_flow_drop(packet);
    note_reading(packet);
    note_flow_state(packet);
    return false;
}

static int log_nothing(ThreadVars* thread, void* unused, const Packet* packet) {
    (void)thread;
    (void)unused;
    (void)packet;
    return 0;
}

/* Suricata pairs loggers with their thread data by position, so even a logger with none needs this. */
TmEcode start_stateless_logger(ThreadVars* thread, const void* unused, void** data) {
    (void)thread;
    (void)unused;
    *data = NULL;
    return TM_ECODE_OK;
}

void register_verdict_hooks(void) {
    if (SCOutputRegisterPacketLogger(LOGGER_USER, "idslb", log_nothing, after_detection, NULL,
                                     start_stateless_logger, NULL) != 0) {
        FatalError("cannot register the packet hook");
    }
}

void release_packet(Packet* packet) {
    /* Suricata rewrote only a copy, so the frame would leave with bytes that it did not inspect. */
    if (EngineModeIsIPS() && (packet->flags & PKT_STREAM_MODIFIED) != 0 && inspection.descriptor != NULL &&
        (inspection.descriptor->flags & IDSLB_UNWRAPPED) != 0) {
        inspection.verdict.action = IDSLB_DROP;
        if (inspection.verdict.reason == IDSLB_REASON_NONE) inspection.verdict.reason = IDSLB_REASON_INVALID;
    }
    /* Suricata marks drops as an IDS too. */
    if (EngineModeIsIPS() && PacketCheckAction(packet, ACTION_DROP)) {
        note_drop(packet);
        inspection.verdict.action = IDSLB_DROP;
    }
    if (!EngineModeIsIPS() && inspection.descriptor != NULL) note_reject(packet);
    name_signatures(&inspection.verdict);
    PacketFreeOrRelease(packet);
}
