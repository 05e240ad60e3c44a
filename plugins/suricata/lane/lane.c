/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Stands in the flow worker's slot. A packet goes one of three ways:
 *
 *   not admitted   to the flow worker, untouched
 *   held           through Suricata's flow and stream updates, and then its detection and outputs
 *   on the lane    through the same updates, and no further
 */
#include "lane/lane.h"

#include "app-layer-events.h"
#include "app-layer-frames.h"
#include "app-layer-parser.h"
#include "detect-engine-tag.h"
#include "flow-private.h"
#include "flow-storage.h"
#include "output.h"
#include "stream-tcp-reassemble.h"
#include "util-time.h"

SC_ATOMIC_EXTERN(unsigned int, num_tags);

struct lane {
    enum idslb_hold bar;
    bool verifies;
    struct idslb_lane_counters* counters;
    struct analysis* analysis;
    uint64_t clock_second;
};

/* One packet, once it has its flow. */
struct packet_context {
    struct lane* lane;
    ThreadVars* thread;
    struct flow_worker* worker;
    DetectEngineThreadCtx* detector;
    Packet* packet;
    struct lane_flow state;
    struct tls_mark tls;
    bool may_settle; /* nothing holds the packet but that its TLS transaction is not settled */
};

static TmSlotFunc flow_worker;
static FlowStorageId storage;
static const struct hold not_held = {IDSLB_HOLD_NONE, 0};

static struct hold held_for(enum idslb_hold reason) {
    return (struct hold){reason, 0};
}

static struct lane_flow load_state(const Flow* flow) {
    struct lane_flow state;
    _Static_assert(sizeof state == sizeof *flow->storage, "it lies in the slot itself");
    memcpy(&state, &flow->storage[storage.id], sizeof state);
    return state;
}

static void store_state(Flow* flow, struct lane_flow state) {
    memcpy(&flow->storage[storage.id], &state, sizeof state);
}

void unsettle_flow(Flow* flow) {
    if (inspection.lane == NULL) return;
    struct lane_flow state = load_state(flow);
    state.settled = 0;
    store_state(flow, state);
}

static unsigned direction_bit(const Packet* packet) {
    return PKT_IS_TOSERVER(packet) ? 1 : 2;
}

static enum idslb_hold admit_packet(const Packet* packet, const struct flow_worker* worker) {
    if (packet->events.cnt != 0 || packet->action != 0 || (packet->flags & PKT_IS_INVALID) != 0)
        return IDSLB_HOLD_EVENT;
    const uint8_t telling_flags = TH_SYN | TH_FIN | TH_RST | TH_URG | TH_ACK;
    if (PacketIsTCP(packet) && (PacketGetTCP(packet)->th_flags & telling_flags) != TH_ACK)
        return IDSLB_HOLD_FLOW;
    /* The flow worker logs ended flows between packets. */
    return worker->lookup.work_queue.len != 0 ? IDSLB_HOLD_FLOW : IDSLB_HOLD_NONE;
}

/* The stream whose parser this packet feeds, if any: its own when inline, else the one that it acknowledges.
 */
static const TcpStream* stream_to_parse(const Packet* packet, const TcpSession* session, bool to_server) {
    const bool is_inline = (stream_config.flags & STREAMTCP_INIT_FLAG_INLINE) != 0;
    const TcpStream* stream = to_server == is_inline ? &session->client : &session->server;
    const bool feeds = is_inline ? packet->payload_len != 0
                                 : SEQ_GT(TCP_GET_RAW_ACK(PacketGetTCP(packet)), stream->last_ack);
    return feeds && (stream->flags & STREAMTCP_STREAM_FLAG_NOREASSEMBLY) == 0 &&
                   (session->flags & STREAMTCP_FLAG_APP_LAYER_DISABLED) == 0
               ? stream
               : NULL;
}

static enum idslb_hold admit_segment(struct packet_context* context, const Flow* flow, bool to_server) {
    const TcpSession* session = flow->protoctx;
    if (session == NULL || session->state != TCP_ESTABLISHED || (session->flags & STREAMTCP_FLAG_ASYNC) != 0)
        return IDSLB_HOLD_FLOW;
    const TcpStream* parsed = stream_to_parse(context->packet, session, to_server);
    if (is_encrypted_tls(flow)) {
        if (parsed != NULL) context->tls = mark_tls(flow, parsed == &session->server);
        return IDSLB_HOLD_NONE;
    }
    const TcpStream* own = to_server ? &session->client : &session->server;
    const bool will_be_parsed = context->packet->payload_len != 0 &&
                                (own->flags & STREAMTCP_STREAM_FLAG_NOREASSEMBLY) == 0 &&
                                (session->flags & STREAMTCP_FLAG_APP_LAYER_DISABLED) == 0;
    return parsed != NULL || will_be_parsed ? IDSLB_HOLD_PARSER : IDSLB_HOLD_NONE;
}

static enum idslb_hold admit_flow(struct packet_context* context, const Flow* flow) {
    if (FlowIsBypassed(flow) || (flow->flags & (FLOW_ACTION_DROP | FLOW_ACTION_PASS)) != 0)
        return IDSLB_HOLD_ACTION;
    const bool to_server = FlowGetPacketDirection(flow, context->packet) == TOSERVER;
    /* Detection has seen this direction under the present rules. */
    const uint32_t needed =
        to_server ? FLOW_SGH_TOSERVER | FLOW_TO_DST_SEEN : FLOW_SGH_TOCLIENT | FLOW_TO_SRC_SEEN;
    if ((flow->flags & needed) != needed || flow->de_ctx_version != context->detector->de_ctx->version)
        return IDSLB_HOLD_FLOW;
    if (flow->proto == IPPROTO_TCP) return admit_segment(context, flow, to_server);
    return flow->alstate == NULL || flow->alproto == ALPROTO_QUIC ? IDSLB_HOLD_NONE : IDSLB_HOLD_PARSER;
}

/* Whether detection and the loggers would go through the flow's transactions. */
static bool visits_transactions(const Packet* packet) {
    const uint32_t updated = PKT_IS_TOSERVER(packet) ? FLOW_TS_APP_UPDATED : FLOW_TC_APP_UPDATED;
    return packet->flow->alstate != NULL &&
           (PacketIsUDP(packet) || packet->app_update_direction != UPDATE_DIR_NONE ||
            (packet->flow->flags & updated) != 0);
}

static bool has_open_transaction(const Packet* packet) {
    const Flow* flow = packet->flow;
    const uint64_t first =
        MIN(AppLayerParserGetTransactionInspectId(flow->alparser, STREAM_FLAGS_FOR_PACKET(packet)),
            AppLayerParserGetTransactionLogId(flow->alparser));
    AppLayerGetTxIterState place = {0};
    return AppLayerGetTxIterator(flow->proto, flow->alproto)(flow->proto, flow->alproto, flow->alstate, first,
                                                             AppLayerParserGetTxCnt(flow, flow->alstate),
                                                             &place)
               .tx_ptr != NULL;
}

static enum idslb_hold check_updates(const Packet* packet, uint32_t flags_before) {
    Flow* flow = packet->flow;
    if (packet->events.cnt != 0 || packet->action != 0 || (packet->flags & PKT_STREAM_MODIFIED) != 0 ||
        (packet->app_layer_events != NULL && packet->app_layer_events->cnt != 0) ||
        (PacketIsTCP(packet) && (packet->flags & PKT_STREAM_EST) == 0))
        return IDSLB_HOLD_EVENT;
    if (FlowIsBypassed(flow) || (flow->flags & (FLOW_ACTION_DROP | FLOW_ACTION_PASS)) != 0)
        return IDSLB_HOLD_ACTION;
    if (((flow->flags ^ flags_before) & FLOW_DIR_REVERSED) != 0) return IDSLB_HOLD_FLOW;
    if (flow->alparser == NULL) return IDSLB_HOLD_NONE;
    if (AppLayerParserHasDecoderEvents(flow->alparser)) return IDSLB_HOLD_EVENT;
    return visits_transactions(packet) && AppLayerFramesGetContainer(flow) != NULL ? IDSLB_HOLD_PARSER
                                                                                   : IDSLB_HOLD_NONE;
}

/* Whether detection or an output would do anything with the packet, now that its flow is up to date. */
static struct hold guard(struct packet_context* context, uint32_t flags_before) {
    Packet* packet = context->packet;
    Flow* flow = packet->flow;
    const enum idslb_hold raised = check_updates(packet, flags_before);
    if (raised != IDSLB_HOLD_NONE) return held_for(raised);

    bool inspects_tls = false;
    if (visits_transactions(packet)) {
        inspects_tls = is_encrypted_tls(flow);
        const bool has_news = inspects_tls ? packet->app_update_direction != UPDATE_DIR_NONE &&
                                                 !parsed_only_application_data(flow, &context->tls)
                                           : has_open_transaction(packet);
        if (has_news) return held_for(IDSLB_HOLD_PARSER);
    }
    if (PacketIsTCP(packet) && StreamReassembleRawHasDataReady(flow->protoctx, packet))
        packet->flags |= PKT_DETECT_HAS_STREAMDATA;
    context->detector->raw_stream_progress = 0;
    const struct hold hold = rule_out_signatures(context->lane->analysis, context->thread, context->detector,
                                                 packet, &context->state, inspects_tls);
    if (hold.reason != IDSLB_HOLD_NONE) return hold;
    context->may_settle = inspects_tls && (context->state.settled & direction_bit(packet)) == 0;
    return context->may_settle ? held_for(IDSLB_HOLD_PARSER) : not_held;
}

static void detect_and_log(const struct packet_context* context) {
    Detect(context->thread, context->packet, context->detector);
    OutputLoggerLog(context->thread, context->packet, context->worker->outputs);
}

/* A run of detection that shows whether later ones, on the same transaction, can be skipped. */
static struct hold try_to_settle(struct packet_context* context) {
    DetectEngineThreadCtx* detector = context->detector;
    const uint32_t room = detector->tx_candidates_size;
    const uint64_t variables = digest_of_variables(context->packet->flow);
    const bool is_due = tls_awaits_inspection(context->packet);
    clear_candidates(context->lane->analysis, detector);
    detect_and_log(context);
    if (detector->alert_queue_size != 0 || detector->tx_candidates_size != room ||
        variables != digest_of_variables(context->packet->flow)) {
        context->state.settled = 0;
        return held_for(IDSLB_HOLD_PARSER);
    }
    const struct hold unsteady = find_unsteady_candidate(context->lane->analysis, detector);
    if (unsteady.reason != IDSLB_HOLD_NONE) return unsteady;
    if (is_due) context->state.settled |= direction_bit(context->packet);
    return held_for(IDSLB_HOLD_PARSER);
}

/* Does what little detection does for a packet that matches nothing. */
static struct hold skip_detection(const struct packet_context* context) {
    Packet* packet = context->packet;
    if (SC_ATOMIC_GET(num_tags) != 0) TagHandlePacket(context->detector->de_ctx, context->detector, packet);
    if ((packet->flags & PKT_DETECT_HAS_STREAMDATA) != 0)
        StreamReassembleRawUpdateProgress(packet->flow->protoctx, packet,
                                          context->detector->raw_stream_progress);
    if ((packet->flags & PKT_HAS_TAG) == 0) {
        note_reading(packet);
        note_flow_state(packet);
        return not_held;
    }
    OutputLoggerLog(context->thread, packet, context->worker->outputs);
    return held_for(IDSLB_HOLD_TAG);
}

static struct hold inspect_anyway(const struct packet_context* context) {
    const struct prediction* prediction = predict(context->packet, context->detector->raw_stream_progress);
    detect_and_log(context);
    if ((context->packet->flags & PKT_HAS_TAG) != 0 && context->detector->alert_queue_size == 0)
        return held_for(IDSLB_HOLD_TAG);
    if (!came_true(prediction, context->packet, context->detector)) count_mismatch(context->lane->counters);
    return not_held;
}

/* In a replay, flows time out by each thread's clock. A second is exact enough for that. */
static void move_clock(struct lane* lane, const ThreadVars* thread, SCTime_t time) {
    if (lane->clock_second == SCTIME_SECS(time)) return;
    lane->clock_second = SCTIME_SECS(time);
    TimeSetByThread(thread->id, time);
}

static struct hold take_lane(struct packet_context* context, Flow* flow) {
    Packet* packet = context->packet;
    const uint32_t flags_before = flow->flags;
    FlowReference(&packet->flow, flow);
    packet->flags |= PKT_HAS_FLOW;
    move_clock(context->lane, context->thread, packet->ts);
    update_flow(context->thread, context->worker, context->detector, packet);

    context->state = load_state(flow);
    struct hold hold = guard(context, flags_before);
    if (context->may_settle) {
        hold = try_to_settle(context);
    } else if (hold.reason != IDSLB_HOLD_NONE) {
        detect_and_log(context);
        context->state.settled = 0;
    } else {
        hold = context->lane->verifies ? inspect_anyway(context) : skip_detection(context);
    }
    store_state(flow, context->state);
    release_flow(packet);
    return hold;
}

/* Returns the packet's flow, locked, if the lane is to update it. */
static Flow* admit(struct packet_context* context, struct hold* hold) {
    struct lane* lane = context->lane;
    Packet* packet = context->packet;
    *hold = held_for(lane->bar != IDSLB_HOLD_NONE ? lane->bar : IDSLB_HOLD_PROTOCOL);
    if (lane->bar != IDSLB_HOLD_NONE || (packet->flags & PKT_WANTS_FLOW) == 0 ||
        !(PacketIsTCP(packet) || PacketIsUDP(packet)))
        return NULL;
    context->detector = context->worker->detector;
    *hold = held_for(IDSLB_HOLD_HOOK);
    if (has_early_hook(context->detector->de_ctx)) return NULL;
    lane->analysis = analyse(lane->analysis, context->detector->de_ctx);
    *hold = held_for(lane->analysis == NULL ? IDSLB_HOLD_ENGINE : admit_packet(packet, context->worker));
    if (hold->reason != IDSLB_HOLD_NONE) return NULL;

    const bool validates =
        PacketIsTCP(packet) && (stream_config.flags & STREAMTCP_INIT_FLAG_CHECKSUM_VALIDATION) != 0;
    if ((validates || needs_checksums(lane->analysis)) && !lane->verifies) precompute_checksum(packet);
    Flow* flow = find_and_lock_flow(context->thread, packet);
    *hold = held_for(flow == NULL ? IDSLB_HOLD_FLOW : admit_flow(context, flow));
    if (flow == NULL) return NULL;
    if (hold->reason == IDSLB_HOLD_NONE) return flow;
    FLOWLOCK_UNLOCK(flow);
    return NULL;
}

static TmEcode run_slot(ThreadVars* thread, Packet* packet, void* worker) {
    if (inspection.descriptor == NULL || PKT_IS_PSEUDOPKT(packet)) return flow_worker(thread, packet, worker);
    struct packet_context context = {
        .lane = inspection.lane, .thread = thread, .worker = worker, .packet = packet};
    struct hold hold;
    Flow* flow = admit(&context, &hold);
    if (flow != NULL) hold = take_lane(&context, flow);
    /* A tunnel's frame counts as its innermost packet does, which comes first. */
    if (!inspection.is_counted) count_frame(context.lane->counters, hold, inspection.descriptor->length);
    inspection.is_counted = true;
    return flow != NULL ? TM_ECODE_OK : flow_worker(thread, packet, worker);
}

static void keep_state(void* state) {
    (void)state;
}

static bool is_wanted(void) {
    return (idslb_appliance(appliance)->flags & IDSLB_FAST_LANE) != 0;
}

void register_lane(void) {
    if (!is_wanted()) return;
    storage = FlowStorageRegister("idslb-lane", sizeof(void*), NULL, keep_state);
    if (storage.id < 0) FatalError("cannot register the fast lane's flow storage");
    if ((idslb_appliance(appliance)->flags & IDSLB_VERIFY_LANE) != 0) register_verify_hook();
}

void put_lane_before(TmSlot* slot) {
    if (!is_wanted()) return;
    flow_worker = slot->SlotFunc;
    slot->SlotFunc = run_slot;
}

struct lane* open_lane(uint32_t thread, const TmSlot* slot) {
    if (!is_wanted()) return NULL;
    const struct idslb_welcome* welcome = idslb_appliance(appliance);
    struct lane* lane = SCCalloc(1, sizeof *lane);
    if (lane == NULL) FatalError("out of memory");
    lane->bar = find_bar(SC_ATOMIC_GET(slot->slot_data));
    lane->verifies = (welcome->flags & IDSLB_VERIFY_LANE) != 0;
    lane->counters = &welcome->shared->lanes[welcome->seats[thread]];
    return lane;
}

void close_lane(struct lane* lane) {
    if (lane != NULL) free_analysis(lane->analysis);
    SCFree(lane);
}
