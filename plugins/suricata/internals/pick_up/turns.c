/* SPDX-License-Identifier: GPL-2.0-only */
#include "internals/pick_up/turns.h"
#include "internals/lane/lane.h"

#include "flow-storage.h"

static FlowStorageId storage;
/* From a flow that is ending to the one that the packet in hand will start. */
static _Thread_local struct {
    const Packet* packet;
    struct conversation conversation;
} carried;

static struct recognition recognise_after_opening(const struct turn* turn, const Packet* packet) {
    uint8_t data[2048];
    const uint32_t size = MIN(packet->payload_len, sizeof data - turn->size);
    memcpy(data, turn->opening, turn->size);
    memcpy(data + turn->size, packet->payload, size);
    return recognise(packet, data, turn->size + size);
}

static bool is_better(struct recognition one, struct recognition other) {
    return one.role != UNKNOWN_ROLE &&
           (other.role == UNKNOWN_ROLE || one.is_by_pattern > other.is_by_pattern);
}

/* Returns what the sender's turn is, if this packet is the one to show it. */
static struct recognition follow_turn(struct conversation* conversation, const Packet* packet) {
    struct turn* turn = &conversation->turns[sender_in_hand()];
    const uint32_t sequence = TCP_GET_RAW_SEQ(PacketGetTCP(packet));
    const uint32_t ack = TCP_GET_RAW_ACK(PacketGetTCP(packet));
    if (!turn->has_begun || ack != turn->ack || SEQ_LEQ(sequence, turn->start))
        *turn = (struct turn){.has_begun = true, .is_undecided = true, .start = sequence, .ack = ack};
    if (!turn->is_undecided || sequence != turn->start + turn->size) return (struct recognition){0};

    struct recognition found =
        turn->size != 0 ? recognise_after_opening(turn, packet) : (struct recognition){0};
    if (found.role != UNKNOWN_ROLE) conversation->bytes_to_resend = turn->size;
    /* What came before may have been a keep-alive probe, or the last bytes of a message. */
    const struct recognition alone = recognise(packet, packet->payload, packet->payload_len);
    if (is_better(alone, found)) {
        found = alone;
        conversation->bytes_to_resend = 0;
    }

    turn->is_undecided = !found.is_by_pattern && turn->size + packet->payload_len <= OPENING_BYTES;
    if (!turn->is_undecided) return found;
    memcpy(turn->opening + turn->size, packet->payload, packet->payload_len);
    turn->size += packet->payload_len;
    return found;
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
static void begin_with(struct conversation* conversation, struct recognition turn) {
    if (turn.role == CLIENT) conversation->client = sender_in_hand();
    if (turn.role == SERVER) conversation->client = sender_in_hand() ^ 1;
    conversation->began_at_request = turn.role == CLIENT;
    conversation->knows_protocol = turn.is_by_pattern;
    conversation->has_hole = false;
}

bool has_usable_payload(Packet* packet) {
    if (packet->payload_len == 0) return false;
    if ((PacketGetTCP(packet)->th_flags & (TH_SYN | TH_RST | TH_ACK)) != TH_ACK) return false;
    if ((stream_config.flags & STREAMTCP_INIT_FLAG_CHECKSUM_VALIDATION) == 0) return true;
    if ((packet->flags & PKT_IGNORE_CHECKSUM) != 0) return true;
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
                                struct recognition turn) {
    if (turn.role == UNKNOWN_ROLE) return false;
    if (!parser_holds(view, conversation)) return true;
    /* The ports chose the parser, and the data says otherwise. */
    if (!conversation->knows_protocol && turn.is_by_pattern && turn.protocol != view->flow->alproto)
        return true;
    if (conversation->knows_protocol && turn.protocol != view->flow->alproto) return false;
    /* A parser that has recognised only one direction may have the ends the wrong way round. */
    if (view->is_from_client) return !AppProtoIsValid(view->flow->alproto_ts);
    return turn.role == CLIENT && !AppProtoIsValid(view->flow->alproto_tc);
}

static struct conversation* start_conversation(Flow* flow) {
    struct conversation* conversation = SCCalloc(1, sizeof *conversation);
    if (conversation == NULL) return NULL;
    conversation->client = client_by_appliance();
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
    const bool is_read = parser_holds(&view, conversation) && conversation->knows_protocol &&
                         AppProtoIsValid(flow->alproto_ts) && AppProtoIsValid(flow->alproto_tc);
    if (is_read && !is_beyond) return false;
    const struct recognition turn = follow_turn(conversation, packet);
    if (!is_beyond && !would_gain_a_parser(&view, conversation, turn)) {
        conversation->knows_protocol |= turn.is_by_pattern;
        return false;
    }

    conversation->client = view.is_from_client ? sender_in_hand() : sender_in_hand() ^ 1;
    begin_with(conversation, turn);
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
