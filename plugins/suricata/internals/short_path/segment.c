/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Restates the way of an expected segment through the OISF's stream-tcp.c and stream-tcp-reassemble.c, and
 * the flags that their flow-worker.c sets after it. "Own" is the sender's stream, and "peer" the other. */
#include "internals/short_path/short_path.h"

#include "stream-tcp-reassemble.h"

static uint32_t sequence_of(const struct step* step) {
    return read_32_bits(step->frame->transport + 4);
}

static uint32_t acknowledged_by(const struct step* step) {
    return read_32_bits(step->frame->transport + 8);
}

static bool is_reassembled(const TcpStream* stream) {
    return (stream->flags & STREAMTCP_STREAM_FLAG_NOREASSEMBLY) == 0;
}

static bool is_parsed(const TcpSession* session, const TcpStream* stream) {
    return is_reassembled(stream) && (session->flags & STREAMTCP_FLAG_APP_LAYER_DISABLED) == 0;
}

static bool is_expected(const struct step* step, const TcpStream* own, const TcpStream* peer) {
    const uint32_t sequence = sequence_of(step);
    const uint32_t acknowledged = acknowledged_by(step);
    REQUIRE(sequence == own->next_seq);
    REQUIRE(SEQ_GEQ(sequence, own->last_ack));
    REQUIRE(SEQ_LEQ(sequence + step->frame->payload_length, own->next_win));
    REQUIRE(own->window != 0);
    REQUIRE(SEQ_GEQ(acknowledged, peer->last_ack));
    REQUIRE(SEQ_LEQ(acknowledged, peer->next_seq));
    REQUIRE(SEQ_LEQ(acknowledged, peer->next_win));
    REQUIRE(RB_EMPTY(&peer->sack_tree));
    if ((step->session->flags & STREAMTCP_FLAG_TIMESTAMP) == 0) return true;
    REQUIRE(step->frame->timestamp != 0);
    REQUIRE(TS_GEQ(step->frame->timestamp, own->last_ts));
    return true;
}

/* Detection would scan reassembled data that earlier packets brought. */
static bool has_raw_data_ready(const struct step* step, const TcpStream* own) {
    if ((own->flags & (STREAMTCP_STREAM_FLAG_NOREASSEMBLY | STREAMTCP_STREAM_FLAG_DISABLE_RAW)) != 0)
        return false;
    Packet* packet = step->path->stand_in;
    packet->flowflags = step->to_server ? FLOW_PKT_TOSERVER : FLOW_PKT_TOCLIENT;
    return StreamReassembleRawHasDataReady(step->session, packet);
}

static bool admit_storing(struct step* step, const TcpStream* own) {
    const uint64_t start = offset_in(own, own->next_seq);
    const uint32_t depth = step->session->reassembly_depth;
    REQUIRE(step->tls != NULL);
    REQUIRE(depth == 0 || start + step->frame->payload_length <= depth);
    /* The segment then follows the last one without a gap or an overlap. */
    REQUIRE(StreamingBufferGetConsecutiveDataRightEdge(&own->sb) == start);
    step->stores_payload = true;
    return true;
}

/* An IPS parses data as it arrives. */
static bool admit_parsing_on_arrival(struct step* step, const TcpStream* own) {
    if (!is_parsed(step->session, own)) return true;
    REQUIRE(STREAM_APP_PROGRESS(own) == offset_in(own, own->next_seq));
    step->parsed_bytes = step->frame->payload_length;
    return step->parsed_bytes == 0 || walk_records(step, step->to_server, step->frame->payload);
}

/* An IDS parses data when the other end acknowledges it. */
static bool admit_parsing_on_acknowledgement(struct step* step, const TcpStream* peer) {
    if (!is_parsed(step->session, peer)) return true;
    const uint64_t start = STREAM_APP_PROGRESS(peer);
    const uint64_t end = offset_in(peer, acknowledged_by(step));
    if (start == end) return true;
    REQUIRE(start < end && end <= StreamingBufferGetConsecutiveDataRightEdge(&peer->sb));
    REQUIRE(step->tls != NULL);
    step->parsed_bytes = (uint32_t)(end - start);
    return walk_records(step, !step->to_server,
                        peer->sb.region.buf + (start - peer->sb.region.stream_offset));
}

static bool has_news_for_detection(const struct step* step) {
    const uint32_t pending = updated_flag(step->to_server) | due_flag(step->to_server);
    return step->parsed_bytes != 0 || (step->flow->flags & pending) != 0;
}

bool admit_plain_segment(struct step* step) {
    const TcpStream* own = stream_from(step->session, step->to_server);
    const TcpStream* peer = stream_from(step->session, !step->to_server);
    if (!is_expected(step, own, peer)) return false;
    REQUIRE(!has_raw_data_ready(step, own));
    if (step->frame->payload_length != 0 && is_reassembled(own) && !admit_storing(step, own)) return false;
    const bool may_parse = step->path->is_inline ? admit_parsing_on_arrival(step, own)
                                                 : admit_parsing_on_acknowledgement(step, peer);
    if (!may_parse) return false;
    if (!has_news_for_detection(step)) return true;
    REQUIRE(step->tls != NULL);
    REQUIRE(step->direction->is_settled);
    return true;
}

static void note_timestamp(const struct step* step, TcpStream* own) {
    const uint32_t second = (uint32_t)SCTIME_SECS(step->time);
    const bool is_outdated = own->last_ts != 0 && second > own->last_pkt_ts + PAWS_24DAYS;
    if (own->last_ack == sequence_of(step) || is_outdated) own->last_ts = step->frame->timestamp;
    own->last_pkt_ts = second;
}

static void note_acknowledgement(const struct step* step, TcpStream* peer) {
    const uint32_t acknowledged = acknowledged_by(step);
    peer->window = (uint32_t)read_16_bits(step->frame->transport + 14) << peer->wscale;
    if (!is_reassembled(peer) || SEQ_GT(acknowledged, peer->base_seq)) peer->last_ack = acknowledged;
    if (SEQ_GT(peer->last_ack + peer->window, peer->next_win)) peer->next_win = peer->last_ack + peer->window;
}

/* Detection and the loggers would pass over the transaction. Only the flags that ask for that are left. */
static void pass_over_transaction(const struct step* step) {
    const bool to_server = step->to_server;
    const uint32_t pending = updated_flag(to_server) | due_flag(to_server);
    const bool has_parsed = step->parsed_bytes != 0;
    const bool is_updated = (step->flow->flags & pending) != 0 || (has_parsed && step->path->is_inline);
    step->flow->flags &= ~pending;
    if (has_parsed && !step->path->is_inline)
        step->flow->flags |= updated_flag(!to_server) | due_flag(to_server);
    if (!is_updated || step->tls == NULL) return;
    *(to_server ? &step->tls->tx_data.updated_ts : &step->tls->tx_data.updated_tc) = false;
}

void update_session_by(const struct step* step) {
    TcpSession* session = step->session;
    TcpStream* own = stream_from(session, step->to_server);
    const uint8_t flags = step->frame->transport[13];
    session->tcp_packet_flags |= flags;
    own->tcp_flags |= flags;
    if (!step->to_server) session->flags |= STREAMTCP_FLAG_3WHS_CONFIRMED;
    own->next_seq += step->frame->payload_length;
    if (step->stores_payload) own->segs_right_edge = own->next_seq;
    note_acknowledgement(step, stream_from(session, !step->to_server));
    if ((session->flags & STREAMTCP_FLAG_TIMESTAMP) != 0) note_timestamp(step, own);
    if (step->parsed_bytes != 0) move_tls_parser(step, step->to_server == step->path->is_inline);
    pass_over_transaction(step);
    if (is_reassembled(own)) prune_own_stream(step);
}
