/* SPDX-License-Identifier: GPL-2.0-only
 *
 * A TLS connection is one transaction, which Suricata inspects and offers to its loggers again after
 * every piece that it parses. A direction is settled once such a run has matched nothing and has
 * tried only steady signatures. Until the parser sees more than application data, or detection runs
 * for another reason, every further run would have the same input, and so do nothing. */
#include "internals/lane/lane.h"

#include "app-layer-ssl.h"

#define RECORD_HEADER 5
#define APPLICATION_DATA 23

bool is_encrypted_tls(const Flow* flow) {
    return flow->alproto == ALPROTO_TLS && flow->alstate != NULL &&
           (flow->flags & FLOW_NOPAYLOAD_INSPECTION) != 0;
}

static const TcpStream* stream_of(const Flow* flow, bool from_server) {
    const TcpSession* session = flow->protoctx;
    return from_server ? &session->server : &session->client;
}

static const SSLStateConnp* side_of(const SSLState* tls, bool from_server) {
    return from_server ? &tls->server_connp : &tls->client_connp;
}

/* All that a record of application data can change, but for the parser's place. */
static struct tls_summary summarise(const SSLState* tls, bool from_server) {
    return (struct tls_summary){.flags = tls->flags,
                                .current_flags = tls->current_flags,
                                .events = tls->events,
                                .version = side_of(tls, from_server)->version,
                                .client_state = tls->client_state,
                                .server_state = tls->server_state};
}

struct tls_mark mark_tls(const Flow* flow, bool from_server) {
    const SSLStateConnp* side = side_of(flow->alstate, from_server);
    const uint64_t progress = STREAM_APP_PROGRESS(stream_of(flow, from_server));
    const bool is_in_data = side->bytes_processed >= RECORD_HEADER && side->content_type == APPLICATION_DATA;
    return (struct tls_mark){
        .is_set = (side->bytes_processed == 0 || is_in_data) && side->version != SSL_VERSION_2,
        .from_server = from_server,
        .progress = progress,
        .next_record =
            progress + (is_in_data ? RECORD_HEADER + side->record_length - side->bytes_processed : 0),
        .summary = summarise(flow->alstate, from_server)};
}

bool parsed_only_application_data(const Flow* flow, const struct tls_mark* mark) {
    const TcpSession* session = flow->protoctx;
    if (!mark->is_set || !is_encrypted_tls(flow) || (session->flags & STREAMTCP_FLAG_APP_LAYER_DISABLED) != 0)
        return false;
    const TcpStream* stream = stream_of(flow, mark->from_server);
    const uint64_t progress = STREAM_APP_PROGRESS(stream);
    for (uint64_t at = mark->next_record; at < progress;) {
        const StreamingBufferSegment place = {.segment_len = RECORD_HEADER, .stream_offset = at};
        const uint8_t* header = NULL;
        uint32_t size = 0;
        StreamingBufferSegmentGetData(&stream->sb, &place, &header, &size);
        if (at + RECORD_HEADER > progress || size != RECORD_HEADER || header[0] != APPLICATION_DATA)
            return false;
        at += RECORD_HEADER + (header[3] << 8 | header[4]);
    }
    const struct tls_summary now = summarise(flow->alstate, mark->from_server);
    return progress > mark->progress && memcmp(&now, &mark->summary, sizeof now) == 0;
}

/* Otherwise detection passes over the transaction, which proves nothing about it. */
bool tls_awaits_inspection(const Packet* packet) {
    const AppLayerTxData* transaction = &((const SSLState*)packet->flow->alstate)->tx_data;
    return PKT_IS_TOSERVER(packet) ? transaction->updated_ts : transaction->updated_tc;
}
