/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Suricata's flow worker cannot be stopped half way, so the lane takes the same steps itself, through
 * the same functions. They restate FlowWorker() in Suricata's flow-worker.c, which is copyright the Open
 * Information Security Foundation. */
#include "internals/lane/lane.h"

#include "action-globals.h"
#include "app-layer-frames.h"
#include "app-layer-parser.h"
#include "app-layer.h"
#include "flow-private.h"
#include "output.h"
#include "packet.h"
#include "stream-tcp-reassemble.h"
#include "suricata.h"
#include "tmqh-packetpool.h"
#include "util-time.h"

SC_ATOMIC_EXTERN(unsigned int, flow_flags);

bool is_current(const ThreadVars* thread, const Flow* flow, SCTime_t time) {
    return SCTIME_CMP_LT(time, SCTIME_ADD_SECS(flow->lastts, flow->timeout_policy)) &&
           (SC_ATOMIC_GET(flow_flags) & FLOW_EMERGENCY) == 0 &&
           (flow->thread_id[0] == thread->id || TimeModeIsLive());
}

Flow* find_and_lock_flow(const ThreadVars* thread, const Packet* packet) {
    FlowBucket* row = &flow_hash[packet->flow_hash % flow_config.hash_size];
    FBLOCK_LOCK(row);
    Flow* flow = row->head;
    while (flow != NULL && !belongs_to(packet, flow)) flow = flow->next;
    if (flow != NULL) FLOWLOCK_WRLOCK(flow);
    FBLOCK_UNLOCK(row);
    if (flow == NULL || is_current(thread, flow, packet->ts)) return flow;
    FLOWLOCK_UNLOCK(flow);
    return NULL;
}

/* A parser that stops, or hands over to another, has what it holds inspected and logged first. */
static void flush_ending_parser(ThreadVars* thread, struct flow_worker* worker, Packet* packet) {
    Flow* flow = packet->flow;
    const bool stops = (packet->flags & PKT_NOPAYLOAD_INSPECTION) == 0 && flow->alparser != NULL &&
                       SCAppLayerParserStateIssetFlag(flow->alparser, APP_LAYER_PARSER_NO_INSPECTION);
    if (!stops && (flow->flags & FLOW_CHANGE_PROTO) == 0) return;
    StreamTcpDetectLogFlush(thread, worker->stream, flow, packet, &worker->pseudo_packets);
    if (stops) FlowSetNoPayloadInspectionFlag(flow);
    SCAppLayerParserStateSetFlag(flow->alparser, APP_LAYER_PARSER_EOF_TS | APP_LAYER_PARSER_EOF_TC);
}

static void inspect_pseudo_packets(ThreadVars* thread, struct flow_worker* worker,
                                   DetectEngineThreadCtx* detector) {
    while (worker->pseudo_packets.len != 0) {
        Packet* pseudo = PacketDequeueNoLock(&worker->pseudo_packets);
        if (detector != NULL) Detect(thread, pseudo, detector);
        OutputLoggerLog(thread, pseudo, worker->outputs);
        FramesPrune(pseudo->flow, pseudo);
        StreamTcpPruneSession(pseudo->flow, STREAM_FLAGS_FOR_PACKET(pseudo));
        FlowDeReference(&pseudo->flow);
        TmqhOutputPacketpool(thread, pseudo);
    }
}

/* Which directions have transactions to inspect: at this packet, and at the next. */
static uint32_t updates_by(const Packet* packet) {
    const bool to_server = PKT_IS_TOSERVER(packet);
    const uint32_t own = updated_flag(to_server);
    const uint32_t opposing = updated_flag(!to_server) | due_flag(to_server);
    switch (packet->app_update_direction) {
        case UPDATE_DIR_PACKET: return own;
        case UPDATE_DIR_OPPOSING: return opposing;
        case UPDATE_DIR_BOTH: return APP_UPDATE_FLAGS;
        default: return 0;
    }
}

/* An update that was put off until this direction's next packet is now due. */
static uint32_t flags_at_arrival(uint32_t flags, const Packet* packet) {
    const uint32_t due = due_flag(PKT_IS_TOSERVER(packet));
    if ((flags & due) == 0) return flags;
    return (flags & ~due) | updated_flag(PKT_IS_TOSERVER(packet));
}

uint32_t flags_after_updates(uint32_t flags_before, const Packet* packet) {
    return flags_at_arrival(flags_before, packet) | updates_by(packet);
}

static void update_stream(ThreadVars* thread, struct flow_worker* worker, DetectEngineThreadCtx* detector,
                          Packet* packet) {
    if (detector != NULL && detector->de_ctx->PreStreamHook != NULL &&
        (detector->de_ctx->PreStreamHook(thread, detector, packet) & ACTION_DROP) != 0) {
        PacketDrop(packet, ACTION_DROP, PKT_DROP_REASON_FW_STREAM_PRE_HOOK);
        return;
    }
    if (is_picked_up(packet)) {
        update_picked_up_stream(thread, worker, packet);
    } else {
        StreamTcp(thread, packet, worker->stream, &worker->pseudo_packets);
    }
    flush_ending_parser(thread, worker, packet);
    inspect_pseudo_packets(thread, worker, detector);
    if ((packet->flow->flags & FLOW_CHANGE_PROTO) != 0 && (packet->flow->flags & FLOW_ACTION_DROP) != 0)
        PacketDrop(packet, ACTION_DROP, PKT_DROP_REASON_FLOW_DROP);
}

void update_flow(ThreadVars* thread, struct flow_worker* worker, DetectEngineThreadCtx* detector,
                 Packet* packet) {
    Flow* flow = packet->flow;
    FlowHandlePacketUpdate(flow, packet, thread, worker->decoder);
    flow->flags = flags_at_arrival(flow->flags, packet);
    if (PacketIsTCP(packet)) {
        update_stream(thread, worker, detector, packet);
    } else {
        AppLayerHandleUdp(thread, worker->stream->ra_ctx->app_tctx, packet, flow);
    }
    flow->flags |= updates_by(packet);
    if (packet->events.cnt != 0) PacketUpdateEngineEventCounters(thread, worker->decoder, packet);
}

static bool is_tracked(const Packet* packet) {
    return !PacketIsTCP(packet) || (packet->flags & PKT_STREAM_EST) != 0;
}

uint32_t flags_after_release(const Packet* packet) {
    const uint32_t flags = packet->flow->flags;
    if ((flags & FLOW_ACTION_DROP) != 0) return flags & ~(FLOW_TS_APP_UPDATED | FLOW_TC_APP_UPDATED);
    if (!is_tracked(packet)) return flags;
    return flags & ~updated_flag(PKT_IS_TOSERVER(packet));
}

void release_flow(Packet* packet) {
    Flow* flow = packet->flow;
    const bool is_tcp = PacketIsTCP(packet);
    const uint32_t updated = updated_flag(PKT_IS_TOSERVER(packet));
    if (FlowIsBypassed(flow)) {
        FlowCleanupAppLayer(flow);
        if (is_tcp) StreamTcpSessionCleanup(flow->protoctx);
    } else if (is_tracked(packet)) {
        if (!is_tcp || (flow->flags & updated) != 0) FramesPrune(flow, packet);
        if (is_tcp) StreamTcpPruneSession(flow, STREAM_FLAGS_FOR_PACKET(packet));
    }
    if (is_tracked(packet) && (flow->flags & updated) != 0)
        AppLayerParserTransactionsCleanup(flow, STREAM_FLAGS_FOR_PACKET(packet));
    flow->flags = flags_after_release(packet);
    FlowDeReference(&packet->flow);
    FLOWLOCK_UNLOCK(flow);
}
