/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Restates how the OISF's stream-tcp-list.c and util-streaming-buffer.c store and prune a stream of TLS.
 * Suricata moves all data that it keeps to the start of the buffer for each packet. Here the move is put off
 * until the buffer is full, through Suricata's own field for that. Whatever allocates or frees is left to
 * Suricata's functions, so that its memcap is reached when it would be. */
#include "internals/short_path/short_path.h"

#include "counters.h"
#include "stream-tcp-reassemble.h"

#define DEFAULT_WINDOW 4096
#define SHRINKS_FROM (1 << 20)

/* Suricata does so once it has read a signature on overlaps with different data, and keeps that private. */
bool suricata_keeps_window(void) {
    TcpSession session = {.client = {.flags = STREAMTCP_STREAM_FLAG_DISABLE_RAW,
                                     .tcp_flags = TH_ACK,
                                     .last_ack = 1,
                                     .app_progress_rel = 1}};
    Flow flow = {.proto = IPPROTO_TCP, .protoctx = &session};
    StreamTcpPruneSession(&flow, STREAM_TOSERVER);
    return session.client.base_seq == 0;
}

/* A buffer lists its blocks from the first loss on, even when they have become one again. Suricata shrinks
 * such a buffer once half of it is spent. Unless it keeps a window, a move that was put off would often
 * decide that. */
static bool may_put_off_move(const struct step* step, const StreamingBuffer* buffer) {
    if (buffer->region.next != NULL) return false;
    return buffer->head == NULL || (step->path->keeps_window && buffer->head->len == buffer->sbb_size);
}

static bool append_in_place(const struct step* step, StreamingBuffer* buffer, uint64_t offset) {
    const struct plain_frame* frame = step->frame;
    const uint64_t start = offset - buffer->region.stream_offset;
    const uint64_t end = start + frame->payload_length;
    if (!may_put_off_move(step, buffer) || end > buffer->region.buf_size) return false;
    memcpy(buffer->region.buf + start, frame->payload, frame->payload_length);
    buffer->region.buf_offset = (uint32_t)end;
    if (buffer->head != NULL) buffer->sbb_size = buffer->head->len += frame->payload_length;
    return true;
}

/* One segment for each packet, as in Suricata. Their edges decide which copy of an overlap wins. */
bool store_payload(const struct step* step) {
    TcpStream* stream = stream_from(step->session, step->to_server);
    const struct plain_frame* frame = step->frame;
    TcpReassemblyThreadCtx* reassembler = step->path->worker->stream->ra_ctx;
    TcpSegment* segment = StreamTcpGetSegment(step->path->thread, reassembler);
    if (segment == NULL) {
        /* The lane will fail in the same way, and count that. */
        StatsDecr(step->path->thread, reassembler->counter_tcp_segment_memcap);
        return false;
    }
    StreamingBufferSegment place = {frame->payload_length, offset_in(stream, stream->next_seq)};
    if (!append_in_place(step, &stream->sb, place.stream_offset) &&
        StreamingBufferInsertAt(&stream->sb, &stream_config.sbcnf, &place, frame->payload,
                                frame->payload_length, place.stream_offset) != SC_OK) {
        StreamTcpSegmentReturntoPool(segment);
        return false;
    }
    segment->seq = stream->next_seq;
    segment->payload_len = frame->payload_length;
    segment->sbseg = place;
    TCPSEG_RB_INSERT(&stream->seg_tree, segment);
    return true;
}

/* How many bytes at the start of a stream of bulk TLS are needed no more. */
static uint32_t count_spent_bytes(const struct step* step, const TcpStream* stream) {
    const uint32_t acknowledged =
        (uint32_t)(offset_in(stream, stream->last_ack) - STREAM_BASE_OFFSET(stream));
    const uint32_t read = MIN(stream->app_progress_rel, acknowledged);
    if (!step->path->keeps_window) return read;
    const uint32_t window = stream->window != 0 ? stream->window : DEFAULT_WINDOW;
    return read > window ? read - window : 0;
}

static bool would_free_memory(const StreamingBuffer* buffer, uint32_t spent) {
    const uint32_t size = buffer->region.buf_size;
    if (buffer->head != NULL)
        return spent >= buffer->head->len || spent >= MAX(size / 2, stream_config.sbcnf.buf_size);
    return size > SHRINKS_FROM && buffer->region.buf_offset - buffer->defer - spent <= size / 4;
}

static void move_base(TcpStream* stream, uint32_t spent) {
    stream->sb.defer += spent;
    stream->base_seq += spent;
    stream->app_progress_rel -= spent;
    stream->raw_progress_rel -= MIN(stream->raw_progress_rel, spent);
    stream->log_progress_rel -= MIN(stream->log_progress_rel, spent);
}

static void drop_spent_bytes(TcpStream* stream, uint32_t spent) {
    StreamingBufferBlock* block = stream->sb.head;
    if (block != NULL) {
        block->offset += spent;
        stream->sb.sbb_size = block->len -= spent;
    }
    const uint64_t base = STREAM_BASE_OFFSET(stream);
    TcpSegment* segment = NULL;
    TcpSegment* next = NULL;
    RB_FOREACH_SAFE(segment, TCPSEG, &stream->seg_tree, next) {
        if (segment->sbseg.stream_offset + segment->sbseg.segment_len > base) break;
        TCPSEG_RB_REMOVE(&stream->seg_tree, segment);
        StreamTcpSegmentReturntoPool(segment);
    }
}

static void let_suricata_prune(const struct step* step) {
    if (!step->is_on_copies)
        StreamTcpPruneSession(step->flow, step->to_server ? STREAM_TOSERVER : STREAM_TOCLIENT);
}

void prune_own_stream(const struct step* step) {
    if (step->tls == NULL) {
        let_suricata_prune(step);
        return;
    }
    TcpStream* stream = stream_from(step->session, step->to_server);
    const uint32_t spent = count_spent_bytes(step, stream);
    if (spent == 0) return;
    if (step->is_on_copies) {
        move_base(stream, spent);
    } else if (!may_put_off_move(step, &stream->sb) || would_free_memory(&stream->sb, spent)) {
        let_suricata_prune(step);
    } else {
        move_base(stream, spent);
        drop_spent_bytes(stream, spent);
    }
}
