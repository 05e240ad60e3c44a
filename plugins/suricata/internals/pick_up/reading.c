/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Says whether Suricata could read a packet's payload, from the state that the packet has left behind.
 * What Suricata skips by design counts as read: encrypted data, and data past the reassembly depth.
 * So does UDP with a bad checksum, which it parses all the same. */
#include "internals/pick_up/turns.h"

#include "counters.h"
#include "flow-storage.h"
#include "rust.h"
#include "stream-tcp-private.h"
#include "stream-tcp.h"
#include "suricata.h"

/* A connection that only streams one way never shows whether there is a parser for it. Health gives it
 * the benefit of the doubt after this time. */
#define DOUBT_SECONDS 30

#define MEMCAP_POLICIES (EXCEPTION_TARGET_FLAG_SESSION_MEMCAP | EXCEPTION_TARGET_FLAG_REASSEMBLY_MEMCAP)

/* Whether Suricata would have parsed a picked-up connection, had it seen the start. */
enum parser { PARSER_UNSURE, PARSER_EXISTS, PARSER_ABSENT };

/* What is kept in a TCP flow that has no ordinary session. It fits one slot of flow storage. */
struct reading_flow {
    uint16_t next[2];       /* the low bits of each end's next sequence number */
    uint8_t knows_next : 2; /* a bit for each end */
    uint8_t has_sent : 2;   /* likewise */
    uint8_t parser : 2;
    bool saw_syn : 1;
    bool is_connection : 1; /* a segment has gone on from an earlier one, which no scan does */
    bool server_spoke_last;
    bool has_told;
    uint8_t told; /* to the appliance, last */
};

static FlowStorageId storage;

static struct reading_flow load_state(const Flow* flow) {
    struct reading_flow state;
    _Static_assert(sizeof state == sizeof *flow->storage, "it lies in the slot itself");
    memcpy(&state, &flow->storage[storage.id], sizeof state);
    return state;
}

static void add_payload(struct idslb_payload_count* count, uint32_t bytes) {
    ADD(count->packets, 1);
    ADD(count->bytes, bytes);
}

static void count_payload(enum idslb_unread reason, uint32_t bytes, bool is_judged) {
    struct idslb_reading_counters* counters = inspection.reading.counters;
    if (is_judged) add_payload(&counters->judged[reason], bytes);
    if (reason != IDSLB_READ) add_payload(&counters->unread[reason], bytes);
}

void count_read_payload(uint32_t bytes) {
    count_payload(IDSLB_READ, bytes, true);
}

static void tell_appliance(const Packet* packet, enum idslb_unread reason) {
    if (packet->recursion_level != inspection.descriptor->depth) return;
    inspection.verdict.flags |= idslb_reading_flags(reason);
}

/* Suricata has made a new flow for one that the appliance knew already. */
static bool starts_flow_again(const Packet* packet) {
    return packet->flow->todstpktcnt + packet->flow->tosrcpktcnt == 1 &&
           (inspection.descriptor->flags & IDSLB_OPENS) == 0;
}

static void follow_sequence(struct reading_flow* state, const Packet* packet) {
    const TCPHdr* header = PacketGetTCP(packet);
    if ((header->th_flags & TH_RST) != 0) return;
    const bool is_syn = (header->th_flags & TH_SYN) != 0;
    /* An end keeps its number when Suricata swaps the client and the server. */
    const unsigned end = (PKT_IS_TOSERVER(packet) != 0) == ((packet->flow->flags & FLOW_DIR_REVERSED) != 0);
    const uint16_t start = (uint16_t)TCP_GET_RAW_SEQ(header);
    if (packet->payload_len != 0 && !is_syn && (state->knows_next >> end & 1) != 0 &&
        start == state->next[end])
        state->is_connection = true;
    state->next[end] = (uint16_t)(start + packet->payload_len + is_syn);
    state->knows_next |= 1 << end;
    state->has_sent |= 1 << end;
    state->saw_syn |= is_syn;
    if ((header->th_flags & TH_ACK) == 0) return;
    state->next[end ^ 1] = (uint16_t)TCP_GET_RAW_ACK(header);
    state->knows_next |= 1 << (end ^ 1);
}

static bool starts_encrypted_record(const Packet* packet) {
    const uint8_t* data = packet->payload;
    return packet->payload_len >= 5 && data[0] == 23 && data[1] == 3 && data[2] <= 4;
}

static bool has_parser(const Flow* flow) {
    return AppProtoIsValid(flow->alproto) &&
           (flow->applied_exception_policy & EXCEPTION_TARGET_FLAG_APPLAYER_ERROR) == 0;
}

/* A client's turn starts with a message, so it shows whether Suricata knows the protocol. */
static void follow_turns(struct reading_flow* state, const Packet* packet) {
    const bool from_client = PKT_IS_TOSERVER(packet) != 0;
    const bool starts_turn = from_client && state->server_spoke_last;
    state->server_spoke_last = !from_client;
    if (has_parser(packet->flow) || state->parser == PARSER_EXISTS) return;
    if (starts_encrypted_record(packet)) {
        state->parser = PARSER_ABSENT;
    } else if (starts_turn) {
        const enum role role = recognise(packet, packet->payload, packet->payload_len).role;
        state->parser = role != UNKNOWN_ROLE ? PARSER_EXISTS : PARSER_ABSENT;
    }
}

static uint64_t age_in_seconds(const Packet* packet) {
    const SCTime_t start = packet->flow->startts;
    if (!SCTIME_CMP_GT(packet->ts, start)) return 0;
    return SCTIME_SECS(packet->ts) - SCTIME_SECS(start) - (SCTIME_USECS(packet->ts) < SCTIME_USECS(start));
}

static bool has_bad_checksum(const Packet* packet) {
    return (stream_config.flags & STREAMTCP_INIT_FLAG_CHECKSUM_VALIDATION) != 0 && packet->l4.csum_set &&
           packet->l4.csum != 0;
}

/* An IDS reads data once it is acknowledged. Just after a pick-up, the other end may only be late. */
static bool waits_for_unseen_end(const Packet* packet, const TcpSession* session, struct reading_flow state) {
    if ((stream_config.flags & STREAMTCP_INIT_FLAG_INLINE) != 0 ||
        (session->flags & STREAMTCP_FLAG_ASYNC) != 0)
        return false;
    return state.has_sent != 3 && (state.saw_syn || age_in_seconds(packet) != 0);
}

static bool has_lost_parser(const Packet* packet, const TcpSession* session, struct reading_flow state) {
    const Flow* flow = packet->flow;
    if (has_parser(flow) || state.parser == PARSER_ABSENT) return false;
    if (EngineModeIsIPS() && (flow->flags & FLOW_ACTION_DROP) != 0) return false;
    /* Until then Suricata is still looking for the protocol, and keeps the data for its parser. */
    return (session->flags & STREAMTCP_FLAG_APP_LAYER_DISABLED) != 0 ||
           FLOW_IS_PM_DONE(flow, STREAM_FLAGS_FOR_PACKET(packet)) != 0;
}

/* Suricata's flag for this is never set on a stream that it has stopped reassembling for another reason. */
static bool is_past_depth(const TcpSession* session, const TcpStream* stream) {
    if ((stream->flags & STREAMTCP_STREAM_FLAG_DEPTH_REACHED) != 0) return true;
    return session->reassembly_depth != 0 && stream->next_seq - stream->isn > session->reassembly_depth;
}

static enum idslb_unread why_unread(const Packet* packet, struct reading_flow state) {
    const Flow* flow = packet->flow;
    const TcpSession* session = flow->protoctx;
    const bool hit_memcap = (flow->applied_exception_policy & MEMCAP_POLICIES) != 0;
    const bool was_stored = (packet->flags & PKT_STREAM_ADD) != 0;
    if (has_bad_checksum(packet)) return IDSLB_UNREAD_BAD_CHECKSUM;
    if (hit_memcap && (flow->flags & FLOW_ACTION_PASS) != 0) return IDSLB_UNREAD_MEMCAP;
    if (session == NULL || (session->state < TCP_ESTABLISHED && !was_stored))
        return hit_memcap ? IDSLB_UNREAD_MEMCAP : IDSLB_UNREAD_NO_SESSION;

    const TcpStream* own = PKT_IS_TOSERVER(packet) ? &session->client : &session->server;
    const bool is_reassembled = (own->flags & STREAMTCP_STREAM_FLAG_NOREASSEMBLY) == 0;
    if (hit_memcap && is_reassembled && !was_stored) return IDSLB_UNREAD_MEMCAP;
    if ((session->flags & STREAMTCP_FLAG_MIDSTREAM) == 0 || is_past_depth(session, own)) return IDSLB_READ;
    if (waits_for_unseen_end(packet, session, state)) return IDSLB_UNREAD_NO_SESSION;
    if ((session->flags & STREAMTCP_FLAG_MIDSTREAM_SYNACK) != 0) return IDSLB_READ;
    return has_lost_parser(packet, session, state) ? IDSLB_UNREAD_PARSER_LOST : IDSLB_READ;
}

static bool shows_blindness(const Packet* packet, enum idslb_unread reason, struct reading_flow state) {
    if (reason == IDSLB_UNREAD_PARSER_LOST && state.parser == PARSER_UNSURE &&
        age_in_seconds(packet) >= DOUBT_SECONDS)
        return false;
    const TcpSession* session = packet->flow->protoctx;
    const bool saw_handshake = session != NULL && session->state >= TCP_ESTABLISHED &&
                               (session->flags & STREAMTCP_FLAG_MIDSTREAM) == 0;
    return saw_handshake || state.is_connection;
}

__attribute__((noinline)) static void note_unusual_segment(const Packet* packet) {
    Flow* flow = packet->flow;
    const TcpSession* session = flow->protoctx;
    struct reading_flow state = load_state(flow);
    follow_sequence(&state, packet);
    if (packet->payload_len != 0) {
        if (session != NULL && (session->flags & STREAMTCP_FLAG_MIDSTREAM) != 0) follow_turns(&state, packet);
        const enum idslb_unread reason = why_unread(packet, state);
        count_payload(reason, packet->payload_len,
                      reason == IDSLB_READ || shows_blindness(packet, reason, state));
        if (reason != IDSLB_READ || !state.has_told || state.told != IDSLB_READ)
            tell_appliance(packet, reason);
        state.has_told = true;
        state.told = (uint8_t)reason;
    }
    memcpy(&flow->storage[storage.id], &state, sizeof state);
}

/* Only Suricata's counters show that a fragment found no room, or took that of an unfinished datagram. */
static bool has_lost_a_fragment(void) {
    struct reading* reading = &inspection.reading;
    const DecodeThreadVars* decoder = reading->decoder;
    const uint64_t before = reading->fragments_lost;
    reading->fragments_lost =
        StatsGetLocalCounterValue(reading->thread, decoder->counter_defrag_max_hit) +
        StatsGetLocalCounterValue(reading->thread, decoder->counter_defrag_no_frags) +
        StatsGetLocalCounterValue(reading->thread, decoder->counter_defrag_tracker_hard_reuse);
    return reading->fragments_lost != before;
}

__attribute__((noinline)) static void note_packet_without_flow(const Packet* packet) {
    if ((packet->flags & PKT_IS_FRAGMENT) != 0 && has_lost_a_fragment()) {
        count_payload(IDSLB_UNREAD_MEMCAP, GET_PKT_LEN(packet), true);
    } else if (packet->payload_len != 0) {
        const bool was_refused = (packet->flags & PKT_WANTS_FLOW) != 0 &&
                                 (PacketIsTCP(packet) || PacketIsUDP(packet)) &&
                                 packet->drop_reason != PKT_DROP_REASON_FW_FLOW_PRE_HOOK;
        count_payload(was_refused ? IDSLB_UNREAD_MEMCAP : IDSLB_READ, packet->payload_len, true);
        if (was_refused) tell_appliance(packet, IDSLB_UNREAD_MEMCAP);
    }
}

bool is_ordinary_segment(const Packet* packet) {
    const Flow* flow = packet->flow;
    const TcpSession* session = flow->protoctx;
    return (packet->flags & PKT_STREAM_EST) != 0 && session != NULL &&
           (session->flags & STREAMTCP_FLAG_MIDSTREAM) == 0 &&
           (flow->applied_exception_policy & MEMCAP_POLICIES) == 0 && load_state(flow).told == IDSLB_READ;
}

void note_reading(const Packet* packet) {
    /* A tunnel's frame counts as its innermost packet does, which comes first. */
    if (inspection.is_judged) return;
    inspection.is_judged = true;
    if (packet->flow == NULL) {
        note_packet_without_flow(packet);
    } else if (PacketIsTCP(packet) && !is_ordinary_segment(packet)) {
        note_unusual_segment(packet);
    } else if (packet->payload_len != 0) {
        count_read_payload(packet->payload_len);
        /* Its earlier datagrams may have found no room for a flow. */
        if (PacketIsUDP(packet) && starts_flow_again(packet)) tell_appliance(packet, IDSLB_READ);
    }
}

void count_memcap_drop(const Packet* packet) {
    enum idslb_memcap memcap = IDSLB_MEMCAP_REASSEMBLY;
    if (packet->drop_reason == PKT_DROP_REASON_FLOW_MEMCAP) memcap = IDSLB_MEMCAP_FLOW;
    if (packet->drop_reason == PKT_DROP_REASON_STREAM_MEMCAP) memcap = IDSLB_MEMCAP_STREAM;
    if (packet->drop_reason == PKT_DROP_REASON_DEFRAG_MEMCAP) memcap = IDSLB_MEMCAP_DEFRAG;
    ADD(inspection.reading.counters->memcap_drops[memcap], 1);
}

static void keep_state(void* state) {
    (void)state;
}

void register_reading(void) {
    storage = FlowStorageRegister("idslb-reading", sizeof(void*), NULL, keep_state);
    if (storage.id < 0) FatalError("cannot register the flow storage for unread packets");
}

void open_reading(ThreadVars* thread, uint32_t number, const DecodeThreadVars* decoder) {
    const struct idslb_welcome* welcome = idslb_appliance(appliance);
    inspection.reading = (struct reading){
        .counters = &welcome->shared->readings[welcome->seats[number]], .thread = thread, .decoder = decoder};
}
