/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Picks up TCP connections in mid-stream where the appliance asks for it. Suricata's own switch for
 * that, stream.midstream, holds for the whole process, and so for strangers too. The steps restate parts of
 * Suricata's stream-tcp.c and flow-worker.c, which are copyright the Open Information Security Foundation. */
#include "internals/lane/lane.h"
#include "internals/pick_up/turns.h"

#include "action-globals.h"
#include "app-layer-events.h"
#include "output.h"
#include "packet.h"
#include "stream-tcp-private.h"
#include "suricata.h"

static TmSlotFunc next_in_slot;

bool is_picked_up(const Packet* packet) {
    const struct idslb_descriptor* descriptor = inspection.descriptor;
    return descriptor != NULL && (descriptor->flags & IDSLB_PICK_UP) != 0 && PacketIsTCP(packet) &&
           !PKT_IS_PSEUDOPKT(packet) && packet->recursion_level == descriptor->depth;
}

/* The windows' scale went by in the handshake, so each is as wide as can be until its end next speaks. */
static void start_stream(TcpStream* stream, uint32_t next, uint32_t timestamp, const Packet* packet) {
    stream->isn = next - 1;
    STREAMTCP_SET_RA_BASE_SEQ(stream, stream->isn);
    stream->next_seq = stream->last_ack = next;
    stream->wscale = TCP_WSCALE_MAX;
    stream->window = (uint32_t)UINT16_MAX << TCP_WSCALE_MAX;
    stream->next_win = next + stream->window;
    stream->flags = stream_config.stream_init_flags;
    stream->tcp_flags = 0;
    stream->last_ts = timestamp;
    stream->last_pkt_ts = (uint32_t)SCTIME_SECS(packet->ts);
    if (TCP_HAS_TS(packet) && timestamp == 0) stream->flags |= STREAMTCP_STREAM_FLAG_ZERO_TIMESTAMP;
}

/* Shows the stream engine another segment in the place of the packet's own. */
static void show_segment(ThreadVars* thread, struct flow_worker* worker, Packet* packet, TCPHdr header,
                         uint8_t* payload, uint16_t length) {
    TCPHdr* const own_header = packet->l4.hdrs.tcph;
    uint8_t* const own_payload = packet->payload;
    const uint16_t own_length = packet->payload_len;
    packet->l4.hdrs.tcph = &header;
    packet->payload = payload;
    packet->payload_len = length;
    StreamTcpPacket(thread, packet, worker->stream, &worker->pseudo_packets);
    packet->l4.hdrs.tcph = own_header;
    packet->payload = own_payload;
    packet->payload_len = own_length;
}

static void start_session(ThreadVars* thread, struct flow_worker* worker, Packet* packet,
                          struct conversation* conversation) {
    Flow* flow = packet->flow;
    TCPHdr header = *PacketGetTCP(packet);
    const uint32_t start = TCP_GET_RAW_SEQ(&header) - conversation->bytes_to_resend;

    /* Suricata allocates a session only for a SYN. */
    TCPHdr syn = header;
    syn.th_flags = TH_SYN;
    syn.th_ack = 0;
    show_segment(thread, worker, packet, syn, packet->payload, 0);
    TcpSession* session = flow->protoctx;
    if (session == NULL) return; /* over the memcap, where the yaml's policy holds */

    const bool is_from_client = sender_in_hand() == conversation->client;
    if ((PKT_IS_TOSERVER(packet) != 0) != is_from_client && (flow->flags & FLOW_DIR_REVERSED) == 0) {
        PacketSwap(packet);
        FlowSwap(flow);
        flow->de_ctx_version = UINT32_MAX; /* detection then picks the signatures for each direction anew */
    }
    const bool has_times = TCP_HAS_TS(packet);
    TcpStream* own = PKT_IS_TOSERVER(packet) ? &session->client : &session->server;
    TcpStream* other = PKT_IS_TOSERVER(packet) ? &session->server : &session->client;
    start_stream(own, start, has_times ? TCP_GET_TSVAL(packet) : 0, packet);
    start_stream(other, TCP_GET_RAW_ACK(&header), has_times ? TCP_GET_TSECR(packet) : 0, packet);
    session->flags &= STREAMTCP_FLAG_ASYMMETRIC; /* Suricata counts the sessions that have it */
    session->flags |= STREAMTCP_FLAG_MIDSTREAM | STREAMTCP_FLAG_SACKOK;
    if (has_times) session->flags |= STREAMTCP_FLAG_TIMESTAMP;
    session->tcp_packet_flags = 0;
    session->pstate = session->state = TCP_ESTABLISHED;
    packet->flowflags |= FLOW_PKT_ESTABLISHED;
    StatsIncr(thread, worker->stream->counter_tcp_midstream_pickups);

    if (conversation->bytes_to_resend == 0) return;
    header.th_seq = htonl(start);
    header.th_flags = TH_ACK;
    show_segment(thread, worker, packet, header, conversation->turns[sender_in_hand()].opening,
                 conversation->bytes_to_resend);
}

/* An IDS reads data once it is acknowledged, which a tap of one direction never shows. So until the other
 * end has sent, data is read as it comes. */
static void update_session(ThreadVars* thread, struct flow_worker* worker, Packet* packet) {
    TcpSession* session = packet->flow->protoctx;
    if (session == NULL) return;
    TcpStream* own = PKT_IS_TOSERVER(packet) ? &session->client : &session->server;
    const TcpStream* other = PKT_IS_TOSERVER(packet) ? &session->server : &session->client;
    if (StreamTcpInlineMode() || other->tcp_flags != 0 || (session->flags & STREAMTCP_FLAG_MIDSTREAM) == 0) {
        StreamTcp(thread, packet, worker->stream, &worker->pseudo_packets);
        return;
    }
    const bool other_has_sent = SEQ_GT(TCP_GET_RAW_ACK(PacketGetTCP(packet)), other->next_seq);
    session->flags |= STREAMTCP_FLAG_ASYNC;
    own->flags |= STREAMTCP_STREAM_FLAG_TRIGGER_RAW;
    StreamTcp(thread, packet, worker->stream, &worker->pseudo_packets);
    /* With this flag, a request is logged without its answer. It stays only if no answer will be seen. */
    if (!other_has_sent) session->flags &= ~STREAMTCP_FLAG_ASYNC;
}

/* Until both ends have sent, a flow keeps the short timeout of a half-open one, as a flood's must. */
static void establish_once_answered(Flow* flow) {
    const TcpSession* session = flow->protoctx;
    const uint32_t both_ends = FLOW_TO_SRC_SEEN | FLOW_TO_DST_SEEN;
    if (flow->flow_state != FLOW_STATE_NEW || (flow->flags & both_ends) != both_ends) return;
    if (session != NULL && session->state == TCP_ESTABLISHED) FlowUpdateState(flow, FLOW_STATE_ESTABLISHED);
}

static void undo_drop(Packet* packet) {
    packet->action = 0;
    packet->drop_reason = PKT_DROP_REASON_NOT_SET;
}

/* What the stream engine or a parser objects to, it may do only because it missed the start. */
void update_picked_up_stream(ThreadVars* thread, struct flow_worker* worker, Packet* packet) {
    Flow* flow = packet->flow;
    const bool was_dropped = packet->action != 0;
    const bool root_was_dropped = packet->root != NULL && packet->root->action != 0;
    const uint32_t packet_flags = PKT_NOPAYLOAD_INSPECTION | PKT_NOPACKET_INSPECTION;
    const uint32_t packet_before = packet->flags & packet_flags;
    const uint32_t flow_flags = FLOW_ACTION_DROP | FLOW_NOPAYLOAD_INSPECTION;
    const uint32_t flow_before = flow->flags & flow_flags;

    packet->flags |= PKT_STREAM_NO_EVENTS;
    struct conversation* conversation = conversation_of(packet);
    if (flow->protoctx == NULL) {
        /* A session starts with the first data, which may show who the client is. */
        if (conversation == NULL || was_dropped || !has_usable_payload(packet)) return;
        start_session(thread, worker, packet, conversation);
    }
    update_session(thread, worker, packet);
    establish_once_answered(flow);
    const bool events_are_sound = !EngineModeIsIPS() && conversation != NULL &&
                                  conversation->began_at_request && !conversation->has_hole;
    if (packet->app_layer_events != NULL && !events_are_sound) packet->app_layer_events->cnt = 0;

    const uint8_t reason = packet->drop_reason;
    if (was_dropped ||
        (reason != PKT_DROP_REASON_STREAM_ERROR && reason != PKT_DROP_REASON_STREAM_MIDSTREAM &&
         reason != PKT_DROP_REASON_APPLAYER_ERROR))
        return;
    undo_drop(packet);
    if (packet->root != NULL && !root_was_dropped) undo_drop(packet->root);
    packet->flags = (packet->flags & ~packet_flags) | packet_before;
    flow->flags = (flow->flags & ~flow_flags) | flow_before;
    flow->aux_flags &= ~FLOW_AUX_ACTION_BY_EXCEPTION_POLICY;
}

static TmEcode run_pick_up(ThreadVars* thread, Packet* packet, void* data) {
    struct flow_worker* worker = data;
    if (!is_picked_up(packet) || (packet->flags & PKT_WANTS_FLOW) == 0 || !has_known_layout(worker))
        return next_in_slot(thread, packet, data);
    DetectEngineThreadCtx* detector = worker->detector;
    if (detector != NULL && detector->de_ctx->PreFlowHook != NULL &&
        (detector->de_ctx->PreFlowHook(thread, detector, packet) & ACTION_DROP) != 0) {
        PacketDrop(packet, ACTION_DROP, PKT_DROP_REASON_FW_FLOW_PRE_HOOK);
        return OutputLoggerLog(thread, packet, worker->outputs);
    }
    FlowHandlePacket(thread, &worker->lookup, packet);
    Flow* flow = packet->flow;
    if (flow == NULL) return next_in_slot(thread, packet, data);
    if (FlowIsBypassed(flow)) {
        FlowDeReference(&packet->flow);
        FLOWLOCK_UNLOCK(flow);
        return next_in_slot(thread, packet, data);
    }
    update_flow(thread, worker, detector, packet);
    if (detector != NULL) Detect(thread, packet, detector);
    OutputLoggerLog(thread, packet, worker->outputs);
    release_flow(packet);
    /* Only the flow worker logs the flows that a lookup has ended. */
    if (worker->lookup.work_queue.len != 0) TmThreadsSetFlag(thread, THV_CAPTURE_INJECT_PKT);
    return TM_ECODE_OK;
}

void put_pick_up_before(TmSlot* slot) {
    next_in_slot = slot->SlotFunc;
    slot->SlotFunc = run_pick_up;
}
