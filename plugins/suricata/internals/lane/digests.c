/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Sums up the state of a flow, so that it can be compared with a prediction. */
#include "internals/lane/lane.h"

#include "app-layer-parser.h"
#include "detect-engine-state.h"
#include "flow-var.h"
#include "rust.h"

static void absorb(uint64_t* digest, const void* data, size_t size) {
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const uint8_t*)data + at, MIN(sizeof word, size - at));
        const uint64_t mixed = (*digest ^ word) * 0x9e3779b97f4a7c15 + 1;
        *digest = mixed ^ mixed >> 32;
    }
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

static void absorb_transactions(uint64_t* digest, const Flow* flow, void* application) {
    if (flow->alstate == NULL || flow->alparser == NULL) return;
    const uint64_t next_ids[] = {AppLayerParserGetTransactionInspectId(flow->alparser, STREAM_TOSERVER),
                                 AppLayerParserGetTransactionInspectId(flow->alparser, STREAM_TOCLIENT),
                                 AppLayerParserGetTransactionLogId(flow->alparser)};
    ABSORB(digest, next_ids);
    const uint64_t count = AppLayerParserGetTxCnt(flow, application);
    AppLayerGetTxIterState place = {0};
    AppLayerGetTxIterTuple found = {.has_next = true};
    for (uint64_t id = MIN(MIN(next_ids[0], next_ids[1]), next_ids[2]); found.has_next;
         id = found.tx_id + 1) {
        found = AppLayerGetTxIterator(flow->proto, flow->alproto)(flow->proto, flow->alproto, application, id,
                                                                  count, &place);
        if (found.tx_ptr == NULL) break;
        const AppLayerTxData* data = AppLayerParserGetTxData(flow->proto, flow->alproto, found.tx_ptr);
        ABSORB(digest, *data);
        for (unsigned way = 0; way < 2 && data->de_state != NULL; ++way)
            absorb_matches(digest, &data->de_state->dir_state[way]);
    }
}

struct observation observe(const Flow* flow, const TcpSession* session, void* application) {
    struct observation seen = {.variables = digest_of_variables(flow)};
    absorb_flow(&seen.flow, flow);
    if (session != NULL) ABSORB(&seen.session, *session);
    absorb_transactions(&seen.transactions, flow, application);
    return seen;
}

const char* find_difference(const struct observation* expected, const struct observation* seen) {
    if (expected->flow != seen->flow) return "the flow";
    if (expected->variables != seen->variables) return "the flow's variables";
    if (expected->session != seen->session) return "the TCP session";
    return expected->transactions != seen->transactions ? "a transaction" : NULL;
}
