/* SPDX-License-Identifier: GPL-2.0-only */
#include "turns.h"
#include "lane/lane.h"

#include "app-layer-detect-proto.h"
#include "app-layer-parser.h"
#include "flow-private.h"
#include "flow-storage.h"
#include "rust.h"

enum role { UNKNOWN_ROLE, CLIENT, SERVER, EITHER };

static FlowStorageId storage;
static _Thread_local AppLayerProtoDetectThreadCtx* recogniser;
/* From a flow that is ending to the one that the packet in hand will start. */
static _Thread_local struct {
    const Packet* packet;
    struct conversation conversation;
} carried;

/* Asks Suricata's protocol detection, with a flow that is made for the question. */
static AppProto protocol_if_sent(const Packet* packet, const uint8_t* data, uint32_t size, bool to_server) {
    Flow flow = {
        .proto = IPPROTO_TCP,
        .protomap = FLOW_PROTO_TCP,
        .sp = to_server ? packet->sp : packet->dp,
        .dp = to_server ? packet->dp : packet->sp,
        /* An expectation is used up by asking, and is for new connections only. */
        .flags = FLOW_TS_PE_ALPROTO_DETECT_DONE | FLOW_TC_PE_ALPROTO_DETECT_DONE,
    };
    bool is_reversed = false;
    const AppProto protocol =
        AppLayerProtoDetectGetProto(recogniser, &flow, data, size, IPPROTO_TCP,
                                    to_server ? STREAM_TOSERVER : STREAM_TOCLIENT, &is_reversed);
    if (is_reversed || !AppProtoIsValid(protocol)) return ALPROTO_UNKNOWN;
    return AppLayerParserProtoIsRegistered(IPPROTO_TCP, protocol) ? protocol : ALPROTO_UNKNOWN;
}

/* Suricata's patterns for TLS fit both directions, and records in the middle of a connection too. */
static enum role role_in_tls(const uint8_t* data, uint32_t size) {
    enum { handshake_record = 22, message_type = 5, client_hello = 1, server_hello = 2 };
    if (size <= message_type || data[0] != handshake_record) return UNKNOWN_ROLE;
    if (data[message_type] == client_hello) return CLIENT;
    return data[message_type] == server_hello ? SERVER : UNKNOWN_ROLE;
}

/* Which end would start a message that a parser can take with this data. */
static enum role role_of_sender(const Packet* packet, const uint8_t* data, uint32_t size) {
    if (recogniser == NULL) recogniser = AppLayerProtoDetectGetCtxThread();
    if (recogniser == NULL) return UNKNOWN_ROLE;
    const AppProto as_client = protocol_if_sent(packet, data, size, true);
    const AppProto as_server = protocol_if_sent(packet, data, size, false);
    if (as_client == ALPROTO_TLS || as_server == ALPROTO_TLS) return role_in_tls(data, size);
    if (as_client == ALPROTO_UNKNOWN) return as_server == ALPROTO_UNKNOWN ? UNKNOWN_ROLE : SERVER;
    return as_server == ALPROTO_UNKNOWN ? CLIENT : EITHER;
}

bool starts_a_message(const Packet* packet) {
    return role_of_sender(packet, packet->payload, packet->payload_len) != UNKNOWN_ROLE;
}

static enum role role_after_opening(const struct turn* turn, const Packet* packet) {
    uint8_t data[2048];
    const uint32_t size = MIN(packet->payload_len, sizeof data - turn->size);
    memcpy(data, turn->opening, turn->size);
    memcpy(data + turn->size, packet->payload, size);
    return role_of_sender(packet, data, turn->size + size);
}

/* Returns the sender's role if this packet is the one to show it. */
static enum role follow_turn(struct conversation* conversation, const Packet* packet) {
    struct turn* turn = &conversation->turns[sender_in_hand()];
    const uint32_t sequence = TCP_GET_RAW_SEQ(PacketGetTCP(packet));
    const uint32_t ack = TCP_GET_RAW_ACK(PacketGetTCP(packet));
    if (!turn->has_begun || ack != turn->ack || SEQ_LEQ(sequence, turn->start))
        *turn = (struct turn){.has_begun = true, .is_undecided = true, .start = sequence, .ack = ack};
    if (!turn->is_undecided || sequence != turn->start + turn->size) return UNKNOWN_ROLE;

    turn->is_undecided = false;
    enum role role = turn->size != 0 ? role_after_opening(turn, packet) : UNKNOWN_ROLE;
    if (role != UNKNOWN_ROLE) {
        conversation->bytes_to_resend = turn->size;
        return role;
    }
    /* What came before may have been a keep-alive probe, or the last bytes of a message. */
    role = role_of_sender(packet, packet->payload, packet->payload_len);
    if (role != UNKNOWN_ROLE || turn->size + packet->payload_len > OPENING_BYTES) return role;
    memcpy(turn->opening + turn->size, packet->payload, packet->payload_len);
    turn->size += packet->payload_len;
    turn->is_undecided = true;
    return UNKNOWN_ROLE;
}

static void note_ack(struct conversation* conversation, const Packet* packet) {
    const TCPHdr* header = PacketGetTCP(packet);
    const unsigned sender = sender_in_hand();
    if ((header->th_flags & TH_ACK) == 0) return;
    if (conversation->has_sent_ack[sender] &&
        SEQ_LT(TCP_GET_RAW_ACK(header), conversation->latest_ack[sender]))
        return;
    conversation->has_sent_ack[sender] = true;
    conversation->latest_ack[sender] = TCP_GET_RAW_ACK(header);
}

/* Call when a session is to start at the packet in hand. */
static void begin_with(struct conversation* conversation, enum role role) {
    if (role == CLIENT) conversation->client = sender_in_hand();
    if (role == SERVER) conversation->client = sender_in_hand() ^ 1;
    conversation->began_at_request = role == CLIENT;
    conversation->has_hole = false;
}

bool has_usable_payload(Packet* packet) {
    if (packet->payload_len == 0) return false;
    if ((PacketGetTCP(packet)->th_flags & (TH_SYN | TH_RST | TH_ACK)) != TH_ACK) return false;
    if ((stream_config.flags & STREAMTCP_INIT_FLAG_CHECKSUM_VALIDATION) == 0) return true;
    if (!packet->l4.csum_set) precompute_checksum(packet);
    return packet->l4.csum_set && packet->l4.csum == 0;
}

/* The packet in hand, as its flow's session sees it. */
struct view {
    const Flow* flow;
    const TcpSession* session;
    const TcpStream* own;
    const TcpStream* other;
    bool is_from_client;
    uint32_t sequence;
    uint32_t ack;
};

static struct view view_of(const Packet* packet, const Flow* flow) {
    const TcpSession* session = flow->protoctx;
    const bool is_from_client = FlowGetPacketDirection(flow, packet) == TOSERVER;
    return (struct view){.flow = flow,
                         .session = session,
                         .own = is_from_client ? &session->client : &session->server,
                         .other = is_from_client ? &session->server : &session->client,
                         .is_from_client = is_from_client,
                         .sequence = TCP_GET_RAW_SEQ(PacketGetTCP(packet)),
                         .ack = TCP_GET_RAW_ACK(PacketGetTCP(packet))};
}

/* What an IPS has not seen, the receiver has not either, so its sender will fill the hole. */
static bool shows_a_hole(const struct view* view, const Packet* packet) {
    if (EngineModeIsIPS() || (PacketGetTCP(packet)->th_flags & (TH_SYN | TH_RST | TH_ACK)) != TH_ACK)
        return false;
    if (SEQ_GT(view->sequence, view->own->next_seq)) return true;
    /* Where one direction is not tapped, it is acknowledged and never seen. */
    return view->other->tcp_flags != 0 && SEQ_GT(view->ack, view->other->next_seq);
}

static bool parser_holds(const struct view* view, const struct conversation* conversation) {
    return AppProtoIsValid(view->flow->alproto) && !conversation->has_hole &&
           (view->session->flags & STREAMTCP_FLAG_APP_LAYER_DISABLED) == 0;
}

/* Whether the stream engine would discard a payload that its receiver will take. */
static bool is_beyond_session(const struct view* view, const struct conversation* conversation,
                              const Packet* packet) {
    if (view->session->state < TCP_ESTABLISHED) return true;
    if (shows_a_hole(view, packet))
        return SEQ_GT(view->sequence, view->own->next_win) || SEQ_GT(view->ack, view->other->next_win);
    const uint32_t start = view->own->isn + 1;
    if (SEQ_GEQ(view->sequence, start)) return false;
    /* The session began at a segment that had overtaken this one, if the receiver still waits for it. */
    const unsigned receiver = sender_in_hand() ^ 1;
    if (conversation->has_sent_ack[receiver]) return SEQ_LT(conversation->latest_ack[receiver], start);
    return !parser_holds(view, conversation);
}

static bool would_gain_a_parser(const struct view* view, const struct conversation* conversation,
                                enum role role) {
    if (role == UNKNOWN_ROLE) return false;
    if (!parser_holds(view, conversation)) return true;
    /* A parser that has recognised only one direction may have the ends the wrong way round. */
    if (view->is_from_client) return !AppProtoIsValid(view->flow->alproto_ts);
    return role == CLIENT && !AppProtoIsValid(view->flow->alproto_tc);
}

static struct conversation* start_conversation(Flow* flow) {
    struct conversation* conversation = SCCalloc(1, sizeof *conversation);
    if (conversation == NULL) return NULL;
    conversation->client = (inspection.descriptor->flags & IDSLB_CLIENT_IS_END_1) != 0 ? 1 : 0;
    FlowSetStorageById(flow, storage, conversation);
    return conversation;
}

static void follow_without_session(struct conversation* conversation, Packet* packet) {
    conversation->bytes_to_resend = 0;
    note_ack(conversation, packet);
    if (has_usable_payload(packet)) begin_with(conversation, follow_turn(conversation, packet));
}

/* A parser cannot start in the middle of a message, or go on after any hole. A new flow can. */
bool should_start_over(Packet* packet, Flow* flow) {
    struct conversation* conversation = FlowGetStorageById(flow, storage);
    if (conversation == NULL) conversation = start_conversation(flow);
    if (conversation == NULL) return false;
    if (flow->protoctx == NULL) {
        follow_without_session(conversation, packet);
        return false;
    }

    const struct view view = view_of(packet, flow);
    conversation->bytes_to_resend = 0;
    conversation->has_hole |= shows_a_hole(&view, packet);
    note_ack(conversation, packet);
    if (!has_usable_payload(packet)) return false;
    const bool is_beyond = is_beyond_session(&view, conversation, packet);
    const bool is_read = parser_holds(&view, conversation) && AppProtoIsValid(flow->alproto_ts) &&
                         AppProtoIsValid(flow->alproto_tc);
    if (is_read && !is_beyond) return false;
    const enum role role = follow_turn(conversation, packet);
    if (!is_beyond && !would_gain_a_parser(&view, conversation, role)) return false;

    conversation->client = view.is_from_client ? sender_in_hand() : sender_in_hand() ^ 1;
    begin_with(conversation, role);
    carried.packet = packet;
    carried.conversation = *conversation;
    return true;
}

struct conversation* conversation_of(Packet* packet) {
    const bool is_carried = carried.packet == packet;
    carried.packet = NULL;
    struct conversation* conversation = FlowGetStorageById(packet->flow, storage);
    if (conversation != NULL) return conversation;
    conversation = start_conversation(packet->flow);
    if (conversation == NULL) return NULL;
    if (is_carried) {
        *conversation = carried.conversation;
    } else {
        follow_without_session(conversation, packet);
    }
    return conversation;
}

void forget_carried_conversation(void) {
    carried.packet = NULL;
}

static void free_conversation(void* conversation) {
    SCFree(conversation);
}

void register_turns(void) {
    storage = FlowStorageRegister("idslb-turns", sizeof(void*), NULL, free_conversation);
    if (storage.id < 0) FatalError("cannot register the flow storage for picking up");
}

void close_turns(void) {
    if (recogniser != NULL) AppLayerProtoDetectDestroyCtxThread(recogniser);
    recogniser = NULL;
}
