/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Stands in the flow worker's slot. A packet goes one of three ways:
 *
 *   not admitted   to the flow worker, untouched
 *   held           through Suricata's flow and stream updates, and then its detection and outputs
 *   on the lane    through the same updates, and no further
 */
#include "internals/lane/lane.h"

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

/* Suricata has decided on the flow as a whole, and its flow worker carries that out. */
static bool has_flow_action(const Flow* flow) {
    return FlowIsBypassed(flow) || (flow->flags & (FLOW_ACTION_DROP | FLOW_ACTION_PASS)) != 0;
}

static enum idslb_hold admit_packet(const Packet* packet, const struct flow_worker* worker) {
    /* Signatures and the anomaly log go by what the decoder has found. */
    if (packet->events.cnt != 0) return IDSLB_HOLD_EVENT;
    if (packet->action != 0) return IDSLB_HOLD_EVENT;
    if ((packet->flags & PKT_IS_INVALID) != 0) return IDSLB_HOLD_EVENT;
    /* Only a plain ACK leaves the state of the session as it is. */
    const uint8_t telling_flags = TH_SYN | TH_FIN | TH_RST | TH_URG | TH_ACK;
    if (PacketIsTCP(packet) && (PacketGetTCP(packet)->th_flags & telling_flags) != TH_ACK)
        return IDSLB_HOLD_FLOW;
    /* The flow worker logs ended flows between packets. */
    if (worker->lookup.work_queue.len != 0) return IDSLB_HOLD_FLOW;
    return IDSLB_HOLD_NONE;
}

static bool has_parser(const TcpSession* session, const TcpStream* stream) {
    /* Reassembly ends at the stream depth, for example. */
    if ((stream->flags & STREAMTCP_STREAM_FLAG_NOREASSEMBLY) != 0) return false;
    return (session->flags & STREAMTCP_FLAG_APP_LAYER_DISABLED) == 0;
}

/* The stream whose parser this packet feeds, if any. */
static const TcpStream* stream_to_parse(const Packet* packet, const TcpSession* session, bool to_server) {
    const TcpStream* stream = NULL;
    if ((stream_config.flags & STREAMTCP_INIT_FLAG_INLINE) != 0) {
        /* Inline, data is parsed as it arrives. */
        stream = to_server ? &session->client : &session->server;
        if (packet->payload_len == 0) return NULL;
    } else {
        /* Otherwise it is parsed when the other end acknowledges it. */
        stream = to_server ? &session->server : &session->client;
        if (!SEQ_GT(TCP_GET_RAW_ACK(PacketGetTCP(packet)), stream->last_ack)) return NULL;
    }
    return has_parser(session, stream) ? stream : NULL;
}

static enum idslb_hold admit_segment(struct packet_context* context, const Flow* flow, bool to_server) {
    /* The lane follows only an established session of which Suricata sees both directions. */
    const TcpSession* session = flow->protoctx;
    if (session == NULL) return IDSLB_HOLD_FLOW;
    if (session->state != TCP_ESTABLISHED) return IDSLB_HOLD_FLOW;
    if ((session->flags & STREAMTCP_FLAG_ASYNC) != 0) return IDSLB_HOLD_FLOW;

    const TcpStream* parsed = stream_to_parse(context->packet, session, to_server);
    /* The TLS parser may run, because guard() looks afterwards at what it has read. */
    if (is_encrypted_tls(flow)) {
        if (parsed != NULL) context->tls = mark_tls(flow, parsed == &session->server);
        return IDSLB_HOLD_NONE;
    }
    /* Any other parser may have something for detection, now or once this payload is acknowledged. */
    if (parsed != NULL) return IDSLB_HOLD_PARSER;
    const TcpStream* own = to_server ? &session->client : &session->server;
    if (context->packet->payload_len != 0 && has_parser(session, own)) return IDSLB_HOLD_PARSER;
    return IDSLB_HOLD_NONE;
}

static enum idslb_hold admit_flow(struct packet_context* context, const Flow* flow) {
    if (has_flow_action(flow)) return IDSLB_HOLD_ACTION;
    const bool to_server = FlowGetPacketDirection(flow, context->packet) == TOSERVER;
    /* Detection must have seen this direction, and chosen its group of signatures. */
    const uint32_t needed =
        to_server ? FLOW_SGH_TOSERVER | FLOW_TO_DST_SEEN : FLOW_SGH_TOCLIENT | FLOW_TO_SRC_SEEN;
    if ((flow->flags & needed) != needed) return IDSLB_HOLD_FLOW;
    /* After a reload of the rules it chooses again. */
    if (flow->de_ctx_version != context->detector->de_ctx->version) return IDSLB_HOLD_FLOW;
    if (flow->proto == IPPROTO_TCP) return admit_segment(context, flow, to_server);
    /* This UDP flow has no parser. */
    if (flow->alstate == NULL) return IDSLB_HOLD_NONE;
    /* After its handshake QUIC opens no transactions, and guard() checks that. */
    if (flow->alproto == ALPROTO_QUIC) return IDSLB_HOLD_NONE;
    return IDSLB_HOLD_PARSER;
}

/* Whether detection and the loggers would go through the flow's transactions. */
static bool visits_transactions(const Packet* packet) {
    if (packet->flow->alstate == NULL) return false;
    if (PacketIsUDP(packet)) return true;
    /* For TCP they do so only after the parser has run, for this packet or for an earlier one. */
    if (packet->app_update_direction != UPDATE_DIR_NONE) return true;
    const uint32_t updated = PKT_IS_TOSERVER(packet) ? FLOW_TS_APP_UPDATED : FLOW_TC_APP_UPDATED;
    return (packet->flow->flags & updated) != 0;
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

/* Whether the flow and stream updates have raised anything that a signature or an output goes by. */
static bool has_raised_event(const Packet* packet) {
    if (packet->events.cnt != 0) return true;
    if (packet->action != 0) return true;
    /* Inline reassembly has rewritten an overlap. */
    if ((packet->flags & PKT_STREAM_MODIFIED) != 0) return true;
    if (packet->app_layer_events != NULL && packet->app_layer_events->cnt != 0) return true;
    /* The stream engine did not take the segment as a part of the established session. */
    return PacketIsTCP(packet) && (packet->flags & PKT_STREAM_EST) == 0;
}

static enum idslb_hold check_updates(const Packet* packet, uint32_t flags_before) {
    Flow* flow = packet->flow;
    if (has_raised_event(packet)) return IDSLB_HOLD_EVENT;
    if (has_flow_action(flow)) return IDSLB_HOLD_ACTION;
    /* Protocol detection has swapped client and server. */
    if (((flow->flags ^ flags_before) & FLOW_DIR_REVERSED) != 0) return IDSLB_HOLD_FLOW;
    if (flow->alparser == NULL) return IDSLB_HOLD_NONE;
    if (AppLayerParserHasDecoderEvents(flow->alparser)) return IDSLB_HOLD_EVENT;
    /* Signatures on frames run beside those on transactions, and the lane does not try them. */
    if (visits_transactions(packet) && AppLayerFramesGetContainer(flow) != NULL) return IDSLB_HOLD_PARSER;
    return IDSLB_HOLD_NONE;
}

/* A TLS transaction stays open for the whole connection, so what counts is what its parser has just read. */
static bool has_tls_update(const struct packet_context* context) {
    if (context->packet->app_update_direction == UPDATE_DIR_NONE) return false;
    return !parsed_only_application_data(context->packet->flow, &context->tls);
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
        const bool needs_detection = inspects_tls ? has_tls_update(context) : has_open_transaction(packet);
        if (needs_detection) return held_for(IDSLB_HOLD_PARSER);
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
    const bool has_matched = detector->alert_queue_size != 0;
    /* A list that has grown no longer shows which of its entries this run wrote. */
    const bool has_new_list = detector->tx_candidates_size != room;
    if (has_matched || has_new_list || variables != digest_of_variables(context->packet->flow)) {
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
    const bool has_tag = (packet->flags & PKT_HAS_TAG) != 0;
    if (!has_tag && !outputs_need_every_packet()) {
        note_reading(packet);
        note_flow_state(packet);
        return not_held;
    }
    OutputLoggerLog(context->thread, packet, context->worker->outputs);
    return has_tag ? held_for(IDSLB_HOLD_TAG) : not_held;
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

/* All that can be told without the packet's flow. */
static enum idslb_hold admit_before_lookup(struct packet_context* context) {
    struct lane* lane = context->lane;
    const Packet* packet = context->packet;
    if (lane->bar != IDSLB_HOLD_NONE) return lane->bar;
    if ((packet->flags & PKT_WANTS_FLOW) == 0) return IDSLB_HOLD_PROTOCOL;
    if (!PacketIsTCP(packet) && !PacketIsUDP(packet)) return IDSLB_HOLD_PROTOCOL;
    /* A reload of the rules replaces the detector, so what follows is asked for each packet. */
    context->detector = context->worker->detector;
    if (has_early_hook(context->detector->de_ctx)) return IDSLB_HOLD_HOOK;
    lane->analysis = analyse(lane->analysis, context->detector->de_ctx);
    if (lane->analysis == NULL) return IDSLB_HOLD_ENGINE;
    return admit_packet(packet, context->worker);
}

static bool should_precompute_checksum(const struct lane* lane, const Packet* packet) {
    /* Under verify, Suricata works it out itself. */
    if (lane->verifies) return false;
    const bool stream_validates = (stream_config.flags & STREAMTCP_INIT_FLAG_CHECKSUM_VALIDATION) != 0;
    if (stream_validates && PacketIsTCP(packet)) return true;
    return needs_checksums(lane->analysis);
}

/* Returns the packet's flow, locked, if the lane is to update it. */
static Flow* admit(struct packet_context* context, struct hold* hold) {
    Packet* packet = context->packet;
    *hold = held_for(admit_before_lookup(context));
    if (hold->reason != IDSLB_HOLD_NONE) return NULL;

    if (should_precompute_checksum(context->lane, packet)) precompute_checksum(packet);
    Flow* flow = find_and_lock_flow(context->thread, packet);
    /* The flow worker makes new flows. */
    *hold = held_for(flow == NULL ? IDSLB_HOLD_FLOW : admit_flow(context, flow));
    if (hold->reason == IDSLB_HOLD_NONE) return flow;
    if (flow != NULL) FLOWLOCK_UNLOCK(flow);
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

void register_lane(void) {
    if (!is_lane_wanted()) return;
    storage = FlowStorageRegister("idslb-lane", sizeof(void*), NULL, keep_state);
    if (storage.id < 0) FatalError("cannot register the fast lane's flow storage");
    if ((idslb_appliance(appliance)->flags & IDSLB_VERIFY_LANE) != 0) register_verify_hook();
}

void put_lane_before(TmSlot* slot) {
    if (!is_lane_wanted()) return;
    flow_worker = slot->SlotFunc;
    slot->SlotFunc = run_slot;
}

struct lane* open_lane(uint32_t thread, const TmSlot* slot) {
    if (!is_lane_wanted()) return NULL;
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
