/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Decides after Suricata's flow and stream updates whether its detection must run. */
#include "internals/lane/lane.h"

#include "app-layer-events.h"
#include "app-layer-frames.h"
#include "app-layer-parser.h"
#include "stream-tcp-reassemble.h"

static const struct hold not_held = {IDSLB_HOLD_NONE, 0};

/* Whether detection and the loggers would go through the flow's transactions. */
static bool visits_transactions(const Packet* packet) {
    if (packet->flow->alstate == NULL) return false;
    if (PacketIsUDP(packet)) return true;
    /* For TCP they do so only after the parser has run, for this packet or for an earlier one. */
    if (packet->app_update_direction != UPDATE_DIR_NONE) return true;
    return (packet->flow->flags & updated_flag(PKT_IS_TOSERVER(packet))) != 0;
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
static struct hold guard(struct packet_context* context) {
    Packet* packet = context->packet;
    Flow* flow = packet->flow;
    const enum idslb_hold raised = check_updates(packet, context->flags_before);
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

/* The run of detection that follows shows whether later ones, on the same transaction, can be skipped. */
static void begin_settling(struct packet_context* context) {
    context->settling = (struct settling){.room = context->detector->tx_candidates_size,
                                          .variables = digest_of_variables(context->packet->flow),
                                          .is_due = tls_awaits_inspection(context->packet)};
    clear_candidates(context->lane->analysis, context->detector);
}

/* Returns whether that run has changed nothing. */
static bool end_settling(struct packet_context* context) {
    const DetectEngineThreadCtx* detector = context->detector;
    const bool has_matched = detector->alert_queue_size != 0;
    /* A list that has grown no longer shows which of its entries this run wrote. */
    const bool has_new_list = detector->tx_candidates_size != context->settling.room;
    if (has_matched || has_new_list ||
        context->settling.variables != digest_of_variables(context->packet->flow))
        return false;
    const struct hold unsteady = find_unsteady_candidate(context->lane->analysis, detector);
    if (unsteady.reason != IDSLB_HOLD_NONE) {
        context->hold = unsteady;
    } else if (context->settling.is_due) {
        context->state.settled |= direction_bit(context->packet);
    }
    return true;
}

void decide_on_detection(struct packet_context* context) {
    context->state = load_lane_flow(context->packet->flow);
    context->hold = guard(context);
    if (context->may_settle) begin_settling(context);
    context->is_deciding = true;
}

void conclude(struct packet_context* context) {
    Packet* packet = context->packet;
    const bool is_quiet =
        context->may_settle ? end_settling(context) : context->hold.reason == IDSLB_HOLD_NONE;
    const bool is_tagged = (packet->flags & PKT_HAS_TAG) != 0;
    if (!is_quiet) context->state.settled = 0;
    if (is_tagged && context->hold.reason == IDSLB_HOLD_NONE) context->hold = held_for(IDSLB_HOLD_TAG);
    if (context->lane->short_path != NULL) {
        if (is_quiet && !is_tagged) {
            open_short_path_for(context);
        } else {
            close_short_path_for(packet->flow);
        }
    }
    store_lane_flow(packet->flow, context->state);
    context->is_deciding = false;
}
