/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Decides before Suricata's flow and stream updates whether the lane takes them. */
#include "internals/lane/lane.h"

/* Suricata has decided on the flow as a whole, and its flow worker carries that out. */
bool has_flow_action(const Flow* flow) {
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

Flow* admit(struct packet_context* context) {
    Packet* packet = context->packet;
    context->hold = held_for(admit_before_lookup(context));
    if (context->hold.reason != IDSLB_HOLD_NONE) return NULL;

    if (should_precompute_checksum(context->lane, packet)) precompute_checksum(packet);
    Flow* flow = find_and_lock_flow(context->thread, packet);
    /* The flow worker makes new flows. */
    context->hold = held_for(flow == NULL ? IDSLB_HOLD_FLOW : admit_flow(context, flow));
    if (flow == NULL) return NULL;
    context->flags_before = flow->flags;
    if (context->hold.reason == IDSLB_HOLD_NONE) return flow;
    FLOWLOCK_UNLOCK(flow);
    return NULL;
}
