/* SPDX-License-Identifier: GPL-2.0-only
 *
 * The short path: the expected packet of a quiet flow is read from its frame, and Suricata's state is written
 * as its own code would leave it. docs/fast-lane.md gives the argument. This folder restates steps of
 * Suricata, which is copyright the Open Information Security Foundation (OISF). */
#ifndef IDSLB_SHORT_PATH_H
#define IDSLB_SHORT_PATH_H

#include "internals/lane/lane.h"
#include "internals/short_path/frame.h"
#include "internals/short_path/require.h"

#include "app-layer-ssl.h"

struct direction {
    struct size_range doubtful; /* a signature without a pattern may match a payload of such a size */
    uint16_t pattern_set;       /* 0 until it has been worked out */
    uint8_t payloads;           /* that took the lane before that */
    bool is_open;
    bool is_settled; /* as in struct lane_flow */
};

/* A flow that the short path knows. Its directions are read and written under the flow's lock. */
struct __attribute__((aligned(64))) entry {
    Flow* flow;
    const void* session; /* only to prefetch */
    const void* tls;     /* the same, and NULL unless the flow is bulk TLS */
    uint64_t protocols;  /* what the directions were worked out for */
    uint32_t key;
    uint16_t last_second;
    bool is_busy;                   /* keeps the flow from being freed until it is locked */
    struct direction directions[2]; /* to the server first */
};

/* One descriptor of the batch in hand. */
struct arrival {
    struct plain_frame frame;
    uint32_t key;
    bool is_plain;
};

/* Under verify: the state that the packet in hand should leave. */
struct prediction {
    Flow* original; /* NULL if nothing is predicted */
    struct observation expected;
    bool is_bulk_tls;
    bool stores_payload;
    bool to_server;
    SSLState tls;
};

/* Private to one worker thread. */
struct short_path {
    struct lane* lane;
    ThreadVars* thread;
    struct flow_worker* worker;
    const DecodeThreadVars* decoder;
    struct entry* entries;
    struct pattern_sets* pattern_sets;
    uint32_t engine_version;
    bool is_inline;
    bool notes_macs;
    bool checks_tcp_sums;
    bool checks_udp_sums;
    bool keeps_window; /* of acknowledged data, which an IPS never does */
    Packet* stand_in;  /* for Suricata's functions that only ask a packet for its direction */
    const struct idslb_batch* batch;
    struct arrival arrivals[IDSLB_BATCH];
    struct prediction prediction;
};

/* What the TLS parser would keep of one side after more records of application data. */
struct record_place {
    uint32_t bytes_read; /* of the record in progress, with its header */
    uint32_t record_length;
    bool has_ended_record;
};

/* One packet, with its flow locked. The checks only read, and fill in the last three. */
struct step {
    struct short_path* path;
    const struct idslb_descriptor* descriptor;
    const struct plain_frame* frame;
    const struct entry* entry;
    const struct direction* direction;
    SCTime_t time;
    Flow* flow;
    TcpSession* session;
    SSLState* tls;
    bool to_server;
    bool is_on_copies; /* under verify, where buffers and lists stay as they are */
    bool stores_payload;
    uint32_t parsed_bytes;
    struct record_place place;
};

static inline TcpStream* stream_from(TcpSession* session, bool from_client) {
    return from_client ? &session->client : &session->server;
}

static inline uint64_t offset_in(const TcpStream* stream, uint32_t sequence) {
    const uint32_t past_base = SEQ_GT(sequence, stream->base_seq) ? sequence - stream->base_seq : 0;
    return STREAM_BASE_OFFSET(stream) + past_base;
}

/* table.c */
struct entry* make_entries(void); /* NULL without memory */
void forget_entries(struct entry* entries);
uint32_t key_of(const struct plain_frame* frame, uint8_t link);
void prefetch_row(const struct entry* entries, uint32_t key);
struct entry* find_entry(struct entry* entries, uint32_t key);
Flow* lock_flow_of(struct entry* entry); /* NULL if it has ended, or another thread has it */
struct entry* entry_for(struct entry* entries, uint32_t key, Flow* flow);

/* flow_update.c */
enum sender { STRANGER, FIRST_END, SECOND_END };
enum sender find_sender(const Flow* flow, const struct plain_frame* frame, const LiveDevice* link);
void update_flow_record(const struct step* step);
void count_decoded(const struct step* step);

/* short_path.c */
void take_step(const struct step* step); /* all but storing the payload */

/* segment.c */
bool admit_plain_segment(struct step* step);
void update_session_by(const struct step* step);

/* records.c */
bool is_bulk_tls(Flow* flow);
bool walk_records(struct step* step, bool from_client, const uint8_t* data);
void move_tls_parser(const struct step* step, bool from_client);

/* buffer.c */
bool suricata_keeps_window(void);
bool store_payload(const struct step* step); /* false at a memcap, and then nothing has changed */
void prune_own_stream(const struct step* step);

/* patterns.c */
struct pattern_sets* make_pattern_sets(const DetectEngineCtx* engine); /* NULL without memory */
void free_pattern_sets(struct pattern_sets* sets);
uint16_t find_pattern_set(struct pattern_sets* sets, const Packet* packet); /* 0 if there is no room */
bool lacks_patterns(struct pattern_sets* sets, uint16_t number, const uint8_t* data, uint16_t size);

/* prediction.c */
void predict_step(const struct step* step);

#endif
