/* SPDX-License-Identifier: GPL-2.0-only
 *
 * fast_lane = "verify": Suricata's own flow worker takes every packet, and is the judge. Two hooks inside it,
 * one before detection and one after the outputs, let the lane decide as it would, and see what comes of
 * that. */
#include "internals/lane/lane.h"

#include "app-layer-events.h"
#include "output-eve.h"
#include "output.h"
#include "stream-tcp-reassemble.h"
#include "util-print.h"

#define MAX_LOGGED 20

/* Of the packet that is in the flow worker. */
static _Thread_local struct trial {
    Flow* flow; /* NULL if nothing is predicted */
    bool is_short;
    bool has_had_outputs;
    uint64_t events_before;
    uint32_t flags_after_release;
    struct observation expected;
    const char* mismatch;
    uint32_t sid;
    AppProto protocol;
    uint32_t packet_number;
} trial;
static _Thread_local uint64_t events_written;

static void note_mismatch(const char* what) {
    if (trial.mismatch == NULL) trial.mismatch = what;
}

static struct observation observe_lane(const Packet* packet, uint64_t raw_progress) {
    const Flow* flow = packet->flow;
    if (!PacketIsTCP(packet)) return observe(flow, NULL, flow->alstate);
    TcpSession session;
    memcpy(&session, flow->protoctx, sizeof session);
    if (raw_progress != UINT64_MAX)
        StreamReassembleRawUpdateProgress(&session, (Packet*)packet, raw_progress);
    /* The outputs that move these run on the lane too. */
    session.client.log_progress_rel = session.server.log_progress_rel = 0;
    return observe(flow, &session, flow->alstate);
}

static void predict_lane(struct packet_context* context) {
    Packet* packet = context->packet;
    const uint32_t expected_flags = flags_after_updates(context->flags_before, packet);
    const bool has_pseudo_packets = trial.has_had_outputs;
    if (!has_pseudo_packets && ((expected_flags ^ packet->flow->flags) & APP_UPDATE_FLAGS) != 0 &&
        ((context->flags_before ^ packet->flow->flags) & FLOW_DIR_REVERSED) == 0)
        note_mismatch("the flags of the flow worker");
    decide_on_detection(context);
    const bool has_stream_data = (packet->flags & PKT_DETECT_HAS_STREAMDATA) != 0;
    if (context->hold.reason == IDSLB_HOLD_NONE) {
        trial.events_before = events_written;
        trial.expected =
            observe_lane(packet, has_stream_data ? context->detector->raw_stream_progress : UINT64_MAX);
    }
    packet->flags &= ~PKT_DETECT_HAS_STREAMDATA;
}

static struct packet_context* context_of(const Packet* packet) {
    struct packet_context* context = inspection.lane != NULL ? inspection.lane->context : NULL;
    const bool is_on_trial = context != NULL && context->packet == packet && packet->flow == trial.flow;
    return is_on_trial && trial.flow != NULL ? context : NULL;
}

/* Detection asks this for the packet's tenant before it does anything else. */
static uint32_t before_detection(const void* detector, const Packet* packet) {
    (void)detector;
    struct packet_context* context = context_of(packet);
    if (context == NULL) return 0;
    if (!trial.is_short) {
        predict_lane(context);
    } else if (met_memcap_in_step(packet)) {
        context->hold = held_for(IDSLB_HOLD_EVENT);
        trial.flow = NULL;
    } else {
        context->is_deciding = true;
        count_short_packet(context->lane->counters);
    }
    return 0;
}

static const char* find_effect_on(const Packet* packet, const DetectEngineThreadCtx* detector) {
    if (detector->alert_queue_size != 0) {
        trial.sid = detector->alert_queue[0].s->id;
        return "a match";
    }
    if (packet->action != 0 || packet->pktvar != NULL) return "the packet";
    if (packet->events.cnt != 0) return "the packet's events";
    if (packet->app_layer_events != NULL && packet->app_layer_events->cnt != 0) return "the packet's events";
    /* The lane did not note its checksum this time, so this one is Suricata's own. */
    if (packet->l4.csum_set && (packet->l4.csum == 0) != has_good_checksum(packet)) return "the checksum";
    return NULL;
}

static void judge_short_path(struct packet_context* context) {
    note_mismatch(find_effect_on(context->packet, context->detector));
    if ((context->packet->flags & PKT_HAS_TAG) != 0) note_mismatch("a tag");
    if (events_written != trial.events_before) note_mismatch("the events written");
    if (trial.has_had_outputs) note_mismatch("a packet that Suricata made itself");
    context->is_deciding = false;
}

static void judge_lane(struct packet_context* context) {
    const Packet* packet = context->packet;
    if (context->hold.reason == IDSLB_HOLD_NONE) {
        note_mismatch(find_effect_on(packet, context->detector));
        if (!calls_outputs(packet) && events_written != trial.events_before)
            note_mismatch("the events written");
        const struct observation seen = observe_lane(packet, UINT64_MAX);
        note_mismatch(find_difference(&trial.expected, &seen));
    }
    conclude(context);
    trial.flags_after_release = flags_after_release(packet);
}

static TmEcode after_outputs(ThreadVars* thread, Packet* packet, void* unused) {
    (void)thread;
    (void)unused;
    struct packet_context* context = context_of(packet);
    if (context != NULL && context->is_deciding) {
        (trial.is_short ? judge_short_path : judge_lane)(context);
        context->was_judged = true;
    }
    if (packet->flow == NULL) return TM_ECODE_OK;
    trial.has_had_outputs |= packet->flow == trial.flow;
    trial.protocol = packet->flow->alproto;
    trial.packet_number = packet->flow->todstpktcnt + packet->flow->tosrcpktcnt;
    return TM_ECODE_OK;
}

static void log_mismatch(const Packet* packet) {
    static unsigned logged;
    if (__atomic_fetch_add(&logged, 1, __ATOMIC_RELAXED) >= MAX_LOGGED) return;
    char source[INET6_ADDRSTRLEN] = "";
    char destination[INET6_ADDRSTRLEN] = "";
    PrintInet(packet->src.family, packet->src.addr_data32, source, sizeof source);
    PrintInet(packet->dst.family, packet->dst.addr_data32, destination, sizeof destination);
    SCLogWarning("fast lane mismatch%s in %s, sid %u: %s %s port %u to %s port %u, packet %u of the flow",
                 trial.is_short ? " of the short path" : "", trial.mismatch, trial.sid,
                 AppProtoToString(trial.protocol), source, packet->sp, destination, packet->dp,
                 trial.packet_number);
}

/* The flow has just had a packet, so no other thread will have ended it. */
static void judge_release(void) {
    FLOWLOCK_WRLOCK(trial.flow);
    if (trial.is_short) {
        note_mismatch(find_difference_from_step(trial.flow));
    } else if (trial.flow->flags != trial.flags_after_release) {
        note_mismatch("the flags of the flow worker");
    }
    if (trial.mismatch != NULL) unsettle_flow(trial.flow);
    FLOWLOCK_UNLOCK(trial.flow);
}

/* The flow was unlocked for a moment, in which it can have timed out, or a reload replaced the detector. */
static bool has_lost_race(const struct packet_context* context) {
    return trial.packet_number == 1 || context->detector != context->worker->detector;
}

TmEcode verify_packet(struct packet_context* context, TmSlotFunc flow_worker) {
    trial = (struct trial){.flow = take_predicted_flow(), .events_before = events_written};
    trial.is_short = trial.flow != NULL;
    if (trial.is_short) {
        context->detector = context->worker->detector;
    } else {
        trial.flow = admit(context);
        if (trial.flow == NULL) return flow_worker(context->thread, context->packet, context->worker);
        FLOWLOCK_UNLOCK(trial.flow);
    }
    context->detector->mt_det_ctxs_cnt = 1;
    context->detector->TenantGetId = before_detection;
    const TmEcode result = flow_worker(context->thread, context->packet, context->worker);
    if (context->was_judged) {
        judge_release();
    } else if (trial.flow != NULL && !has_lost_race(context)) {
        note_mismatch("the packet's flow");
    }
    if (trial.mismatch != NULL) {
        count_mismatch(context->lane->counters);
        log_mismatch(context->packet);
    }
    trial.flow = NULL;
    return result;
}

static void count_event(ThreadVars* thread, const Packet* packet, Flow* flow, SCJsonBuilder* event,
                        void* unused) {
    (void)thread;
    (void)packet;
    (void)flow;
    (void)event;
    (void)unused;
    ++events_written;
}

static uint32_t count_one_logger(void) {
    return 1;
}

void register_verify_hooks(void) {
    if (!SCEveRegisterCallback(count_event, NULL)) FatalError("cannot register the eve hook");
    OutputRegisterRootLogger(start_stateless_logger, NULL, after_outputs, count_one_logger);
}
