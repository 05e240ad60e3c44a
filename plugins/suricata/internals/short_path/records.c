/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Restates what the OISF's app-layer-ssl.c does with records of application data. */
#include "internals/short_path/short_path.h"

#include "app-layer-frames.h"
#include "app-layer-parser.h"

#define RECORD_HEADER 5
#define APPLICATION_DATA 23
#define LONGEST_RECORD ((1 << 14) + 1024)
/* The parser refuses data that has more records than one for each six bytes. No cipher makes them so short.
 */
#define SHORTEST_RECORD 16

static bool has_usual_version(const SSLStateConnp* side) {
    return side->version >= SSL_VERSION_3 && side->version <= TLS_VERSION_13;
}

/* Application data then changes nothing but the parser's place. */
static bool has_finished_handshake(const SSLState* tls) {
    const uint32_t hellos = SSL_AL_FLAG_STATE_CLIENT_HELLO | SSL_AL_FLAG_STATE_SERVER_HELLO;
    REQUIRE((tls->flags & hellos) == hellos);
    REQUIRE(tls->client_state == TLS_STATE_CLIENT_HANDSHAKE_DONE &&
            tls->server_state == TLS_STATE_SERVER_HANDSHAKE_DONE);
    REQUIRE(has_usual_version(&tls->client_connp) && has_usual_version(&tls->server_connp));
    return true;
}

bool is_bulk_tls(Flow* flow) {
    if (flow->alproto != ALPROTO_TLS || flow->alstate == NULL) return false;
    const TcpSession* session = flow->protoctx;
    /* Suricata stops both when it stops inspecting the payload. */
    REQUIRE((session->client.flags & session->server.flags & STREAMTCP_STREAM_FLAG_DISABLE_RAW) != 0);
    /* Frames hold data in the buffer. */
    REQUIRE(AppLayerFramesGetContainer(flow) == NULL);
    /* A fatal alert ends the transaction, though data may follow. */
    REQUIRE(AppLayerParserGetMinId(flow->alparser) == 0);
    return has_finished_handshake(flow->alstate);
}

static SSLStateConnp* side_of(SSLState* tls, bool from_client) {
    return from_client ? &tls->client_connp : &tls->server_connp;
}

static bool read_record_header(const uint8_t* data, uint32_t size, struct record_place* place) {
    REQUIRE(size > RECORD_HEADER);
    REQUIRE(data[0] == APPLICATION_DATA);
    place->record_length = read_16_bits(data + 3);
    place->bytes_read = RECORD_HEADER;
    REQUIRE(place->record_length >= SHORTEST_RECORD);
    REQUIRE(place->record_length <= LONGEST_RECORD);
    return true;
}

bool walk_records(struct step* step, bool from_client, const uint8_t* data) {
    const SSLStateConnp* side = side_of(step->tls, from_client);
    if (side->bytes_processed == 0) {
        /* The parser would clear these, and signatures on ssl_state go by them. */
        REQUIRE(step->tls->current_flags == 0);
    } else {
        REQUIRE(side->bytes_processed >= RECORD_HEADER);
        REQUIRE(side->content_type == APPLICATION_DATA);
    }
    struct record_place place = {side->bytes_processed, side->record_length, false};
    for (uint32_t at = 0; at < step->parsed_bytes;) {
        if (place.bytes_read == 0) {
            if (!read_record_header(data + at, step->parsed_bytes - at, &place)) return false;
            at += RECORD_HEADER;
        }
        const uint32_t missing = RECORD_HEADER + place.record_length - place.bytes_read;
        const uint32_t taken = MIN(missing, step->parsed_bytes - at);
        at += taken;
        place.bytes_read = taken == missing ? 0 : place.bytes_read + taken;
        place.has_ended_record |= taken == missing;
    }
    step->place = place;
    return true;
}

void move_tls_parser(const struct step* step, bool from_client) {
    SSLStateConnp* side = side_of(step->tls, from_client);
    TcpStream* stream = stream_from(step->session, from_client);
    step->tls->tx_data.updated_ts = step->tls->tx_data.updated_tc = true;
    step->tls->curr_connp = side;
    side->content_type = APPLICATION_DATA;
    side->record_length = step->place.record_length;
    side->bytes_processed = step->place.bytes_read;
    stream->app_progress_rel += step->parsed_bytes;
    if (!step->place.has_ended_record) return;
    side->handshake_type = 0;
    side->message_length = 0;
    stream->flags |= STREAMTCP_STREAM_FLAG_TRIGGER_RAW;
}
