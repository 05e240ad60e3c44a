/* SPDX-License-Identifier: GPL-2.0-only
 *
 * fast_lane = "verify": notes the state that the lane would leave, and compares it with the state
 * that Suricata's detection and outputs do leave. */
#include "internals/lane/lane.h"

#include "app-layer-parser.h"
#include "detect-engine-state.h"
#include "flow-var.h"
#include "output-eve.h"
#include "stream-tcp-reassemble.h"
#include "util-print.h"

#define MAX_LOGGED 20

enum part { FLOW, VARIABLES, SESSION, TRANSACTIONS, PACKET, EVENTS, PART_COUNT };
static const char* const part_names[PART_COUNT] = {"the flow",        "the flow's variables",
                                                   "the TCP session", "a transaction",
                                                   "the packet",      "the events written"};

struct prediction {
    uint64_t digests[PART_COUNT];
};

static _Thread_local uint64_t events_written;

static void count_event(ThreadVars* thread, const Packet* packet, Flow* flow, SCJsonBuilder* event,
                        void* unused) {
    (void)thread;
    (void)packet;
    (void)flow;
    (void)event;
    (void)unused;
    ++events_written;
}

void register_verify_hook(void) {
    if (!SCEveRegisterCallback(count_event, NULL)) FatalError("cannot register the eve hook");
}

static void absorb(uint64_t* digest, const void* data, size_t size) {
    for (size_t i = 0; i < size; ++i) *digest = (*digest ^ ((const uint8_t*)data)[i]) * 0x100000001b3 + 1;
}
#define ABSORB(digest, value) absorb(digest, &(value), sizeof(__typeof__(value)))

/* Not the lock and the links, which other threads change. */
static void absorb_flow(uint64_t* digest, const Flow* flow) {
    absorb(digest, &flow->flow_hash, offsetof(Flow, parent_id) - offsetof(Flow, flow_hash));
    absorb(digest, (const void*)&flow->protoctx, offsetof(Flow, storage) - offsetof(Flow, protoctx));
}

uint64_t digest_of_variables(const Flow* flow) {
    uint64_t digest = 0;
    for (const GenericVar* variable = flow->flowvar; variable != NULL; variable = variable->next) {
        ABSORB(&digest, variable->idx);
        if (variable->type == DETECT_FLOWVAR) ABSORB(&digest, ((const FlowVar*)variable)->data);
    }
    return digest;
}

static void absorb_matches(uint64_t* digest, const DetectEngineStateDirection* matches) {
    const DeStateStore* store = matches->head;
    for (uint32_t i = 0; i < matches->cnt; ++i) {
        if (i != 0 && i % DE_STATE_CHUNK_SIZE == 0) store = store->next;
        ABSORB(digest, store->store[i % DE_STATE_CHUNK_SIZE]);
    }
}

static void absorb_transactions(uint64_t* digest, const Flow* flow) {
    if (flow->alstate == NULL || flow->alparser == NULL) return;
    const uint64_t next_ids[] = {AppLayerParserGetTransactionInspectId(flow->alparser, STREAM_TOSERVER),
                                 AppLayerParserGetTransactionInspectId(flow->alparser, STREAM_TOCLIENT),
                                 AppLayerParserGetTransactionLogId(flow->alparser)};
    ABSORB(digest, next_ids);
    const uint64_t count = AppLayerParserGetTxCnt(flow, flow->alstate);
    AppLayerGetTxIterState place = {0};
    AppLayerGetTxIterTuple found = {.has_next = true};
    for (uint64_t id = MIN(MIN(next_ids[0], next_ids[1]), next_ids[2]); found.has_next;
         id = found.tx_id + 1) {
        found = AppLayerGetTxIterator(flow->proto, flow->alproto)(flow->proto, flow->alproto, flow->alstate,
                                                                  id, count, &place);
        if (found.tx_ptr == NULL) break;
        const AppLayerTxData* data = AppLayerParserGetTxData(flow->proto, flow->alproto, found.tx_ptr);
        ABSORB(digest, *data);
        for (unsigned way = 0; way < 2 && data->de_state != NULL; ++way)
            absorb_matches(digest, &data->de_state->dir_state[way]);
    }
}

/* Not how far tcp-data has written, because the lane calls that output too. */
static void absorb_session(uint64_t* digest, const TcpSession* session) {
    TcpSession copy;
    memcpy(&copy, session, sizeof copy);
    copy.client.log_progress_rel = copy.server.log_progress_rel = 0;
    ABSORB(digest, copy);
}

static struct prediction observe(const Packet* packet, const TcpSession* session) {
    struct prediction seen = {.digests = {[VARIABLES] = digest_of_variables(packet->flow)}};
    /* Otherwise the lane calls the outputs too. */
    if (!outputs_need_every_packet()) seen.digests[EVENTS] = events_written;
    absorb_flow(&seen.digests[FLOW], packet->flow);
    if (session != NULL) absorb_session(&seen.digests[SESSION], session);
    absorb_transactions(&seen.digests[TRANSACTIONS], packet->flow);
    const uint32_t outcome[] = {packet->action, packet->alerts.cnt, packet->events.cnt,
                                packet->pktvar != NULL};
    ABSORB(&seen.digests[PACKET], outcome);
    return seen;
}

const struct prediction* predict(const Packet* packet, uint64_t raw_progress) {
    static _Thread_local struct prediction prediction;
    TcpSession session;
    if (PacketIsTCP(packet)) memcpy(&session, packet->flow->protoctx, sizeof session);
    if ((packet->flags & PKT_DETECT_HAS_STREAMDATA) != 0)
        StreamReassembleRawUpdateProgress(&session, (Packet*)packet, raw_progress);
    prediction = observe(packet, PacketIsTCP(packet) ? &session : NULL);
    return &prediction;
}

static void log_mismatch(const Packet* packet, const char* what, uint32_t sid) {
    static unsigned logged;
    if (__atomic_fetch_add(&logged, 1, __ATOMIC_RELAXED) >= MAX_LOGGED) return;
    char source[INET6_ADDRSTRLEN];
    char destination[INET6_ADDRSTRLEN];
    PrintInet(packet->src.family, packet->src.addr_data32, source, sizeof source);
    PrintInet(packet->dst.family, packet->dst.addr_data32, destination, sizeof destination);
    SCLogWarning("fast lane mismatch in %s, sid %u: %s %s port %u to %s port %u, packet %u of the flow", what,
                 sid, AppProtoToString(packet->flow->alproto), source, packet->sp, destination, packet->dp,
                 packet->flow->todstpktcnt + packet->flow->tosrcpktcnt);
}

bool came_true(const struct prediction* prediction, const Packet* packet,
               const DetectEngineThreadCtx* detector) {
    if (detector->alert_queue_size != 0) {
        log_mismatch(packet, "a match", detector->alert_queue[0].s->id);
        return false;
    }
    /* The lane did not note its checksum this time, so this one is Suricata's own. */
    if (packet->l4.csum_set && (packet->flags & PKT_STREAM_MODIFIED) == 0 &&
        (packet->l4.csum == 0) != has_good_checksum(packet)) {
        log_mismatch(packet, "the checksum", 0);
        return false;
    }
    const struct prediction seen = observe(packet, PacketIsTCP(packet) ? packet->flow->protoctx : NULL);
    for (unsigned part = 0; part < PART_COUNT; ++part) {
        if (seen.digests[part] == prediction->digests[part]) continue;
        log_mismatch(packet, part_names[part], 0);
        return false;
    }
    return true;
}
