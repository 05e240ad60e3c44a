/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Rules out, for one packet, every signature that Suricata would have tried on it. The checks restate those
 * of Suricata's detect.c, which is copyright the Open Information Security Foundation. */
#include "internals/lane/lane.h"

#include "detect-dsize.h"
#include "detect-engine-address.h"
#include "detect-engine-build.h"
#include "detect-engine-port.h"
#include "detect-engine-proto.h"
#include "detect-engine-state.h"
#include "detect-engine.h"

#define MAX_SETS 4096 /* lane_flow has 12 bits for one, and 0 is none */

/* The signatures without a fast pattern whose header fits one direction of a flow. Few distinct sets
 * exist, so flows share them. */
struct signature_set {
    uint32_t count;
    const Signature* members[];
};

/* Of one engine, and private to one thread. */
struct analysis {
    uint32_t serial; /* unique in the process */
    uint32_t engine_version;
    bool needs_checksums;
    uint32_t candidates_size;
    uint8_t* classes; /* by a signature's internal id */
    struct signature_set* without_pattern;
    struct signature_set* scratch;
    uint32_t set_count;
    struct signature_set* sets[MAX_SETS];
    uint64_t set_hashes[MAX_SETS];
};

static size_t size_of_set(uint32_t count) {
    return sizeof(struct signature_set) + count * sizeof(const Signature*);
}

static void forget_sets(struct analysis* analysis) {
    static uint32_t serials;
    for (uint32_t i = 1; i < analysis->set_count; ++i) SCFree(analysis->sets[i]);
    analysis->set_count = 1;
    analysis->serial = __atomic_add_fetch(&serials, 1, __ATOMIC_RELAXED);
}

void free_analysis(struct analysis* analysis) {
    if (analysis == NULL) return;
    forget_sets(analysis);
    SCFree(analysis->classes);
    SCFree(analysis->without_pattern);
    SCFree(analysis->scratch);
    SCFree(analysis);
}

static void add_signature(struct analysis* analysis, const Signature* signature) {
    const enum signature_class kind = classify(signature);
    analysis->classes[signature->iid] = kind;
    analysis->needs_checksums |= tests_checksum(signature);
    if ((kind == PURE || kind == OPAQUE || tests_packet_of_transaction(signature)) &&
        !waits_for_pattern(signature))
        analysis->without_pattern->members[analysis->without_pattern->count++] = signature;
}

struct analysis* analyse(struct analysis* earlier, const DetectEngineCtx* engine) {
    if (earlier != NULL && earlier->engine_version == engine->version) return earlier;
    free_analysis(earlier);
    struct analysis* analysis = SCCalloc(1, sizeof *analysis);
    if (analysis == NULL) return NULL;
    forget_sets(analysis);
    analysis->engine_version = engine->version;
    analysis->classes = SCCalloc(engine->sig_array_len + 1, 1);
    analysis->without_pattern = SCCalloc(1, size_of_set(engine->sig_array_len));
    analysis->scratch = SCCalloc(1, size_of_set(engine->sig_array_len));
    if (analysis->classes == NULL || analysis->without_pattern == NULL || analysis->scratch == NULL) {
        free_analysis(analysis);
        return NULL;
    }
    for (const Signature* signature = engine->sig_list; signature != NULL; signature = signature->next)
        add_signature(analysis, signature);
    return analysis;
}

bool needs_checksums(const struct analysis* analysis) {
    return analysis->needs_checksums;
}

static bool has_addresses_of(const Signature* signature, const Packet* packet) {
    const bool any_source = (signature->flags & SIG_FLAG_SRC_ANY) != 0;
    const bool any_destination = (signature->flags & SIG_FLAG_DST_ANY) != 0;
    if (PacketIsIPv4(packet)) {
        return (signature->proto.flags & DETECT_PROTO_IPV6) == 0 &&
               (any_source || DetectAddressMatchIPv4(signature->addr_src_match4,
                                                     signature->addr_src_match4_cnt, &packet->src)) &&
               (any_destination || DetectAddressMatchIPv4(signature->addr_dst_match4,
                                                          signature->addr_dst_match4_cnt, &packet->dst));
    }
    return (signature->proto.flags & DETECT_PROTO_IPV4) == 0 &&
           (any_source || DetectAddressMatchIPv6(signature->addr_src_match6, signature->addr_src_match6_cnt,
                                                 &packet->src)) &&
           (any_destination ||
            DetectAddressMatchIPv6(signature->addr_dst_match6, signature->addr_dst_match6_cnt, &packet->dst));
}

/* The same for every packet of one direction of a flow. */
bool header_fits(const Signature* signature, const Packet* packet) {
    const uint32_t other_way = PKT_IS_TOSERVER(packet) ? SIG_FLAG_TOCLIENT : SIG_FLAG_TOSERVER;
    return (signature->flags & (SIG_FLAG_TOSERVER | SIG_FLAG_TOCLIENT)) != other_way &&
           DetectProtoContainsProto(&signature->proto, packet->proto) &&
           ((signature->flags & SIG_FLAG_DP_ANY) != 0 ||
            DetectPortLookupGroup(signature->dp, packet->dp) != NULL) &&
           ((signature->flags & SIG_FLAG_SP_ANY) != 0 ||
            DetectPortLookupGroup(signature->sp, packet->sp) != NULL) &&
           has_addresses_of(signature, packet);
}

/* Returns its number, or 0 if there is no room for it. */
static uint32_t find_or_add_set(struct analysis* analysis, const Packet* packet) {
    struct signature_set* wanted = analysis->scratch;
    uint64_t hash = 0;
    wanted->count = 0;
    for (uint32_t i = 0; i < analysis->without_pattern->count; ++i) {
        const Signature* signature = analysis->without_pattern->members[i];
        if (!header_fits(signature, packet)) continue;
        wanted->members[wanted->count++] = signature;
        hash = hash * 1000003 + i + 1;
    }
    const size_t size = size_of_set(wanted->count);
    for (uint32_t i = 1; i < analysis->set_count; ++i) {
        if (analysis->set_hashes[i] == hash && analysis->sets[i]->count == wanted->count &&
            memcmp(analysis->sets[i], wanted, size) == 0)
            return i;
    }
    if (analysis->set_count == MAX_SETS) {
        forget_sets(analysis);
        return 0;
    }
    struct signature_set* copy = SCMalloc(size);
    if (copy == NULL) return 0;
    analysis->set_hashes[analysis->set_count] = hash;
    analysis->sets[analysis->set_count] = memcpy(copy, wanted, size);
    return analysis->set_count++;
}

static const struct signature_set* set_of(struct analysis* analysis, const Packet* packet,
                                          struct lane_flow* state) {
    const bool reversed = (packet->flow->flags & FLOW_DIR_REVERSED) != 0;
    if (state->analysis != analysis->serial || state->reversed != reversed)
        *state = (struct lane_flow){.analysis = analysis->serial, .reversed = reversed};
    if (PKT_IS_TOSERVER(packet)) {
        if (state->to_server_set == 0) state->to_server_set = find_or_add_set(analysis, packet);
        return analysis->sets[state->to_server_set];
    }
    if (state->to_client_set == 0) state->to_client_set = find_or_add_set(analysis, packet);
    return analysis->sets[state->to_client_set];
}

struct trial {
    const struct analysis* analysis;
    ThreadVars* thread;
    DetectEngineThreadCtx* detector;
    Packet* packet;
    SignatureMask mask;
    bool inspects_transaction;
};

bool is_for_protocol(const Signature* signature, AppProto protocol) {
    return (signature->flags & SIG_FLAG_APPLAYER) == 0 || signature->alproto == ALPROTO_UNKNOWN ||
           AppProtoEquals(signature->alproto, protocol);
}

/* For a signature whose header fits. It makes the tests that Suricata makes before any keyword. */
static enum idslb_hold try_signature(const struct trial* trial, const Signature* signature) {
    Packet* packet = trial->packet;
    const enum signature_class kind = trial->analysis->classes[signature->iid];
    if (kind == NEVER_ON_LANE || !is_for_protocol(signature, packet->flow->alproto)) return IDSLB_HOLD_NONE;
    if (kind == STEADY_TX || kind == UNSTEADY_TX)
        return trial->inspects_transaction ? IDSLB_HOLD_KEYWORD : IDSLB_HOLD_NONE;
    if ((signature->mask & ~trial->mask) != 0 || SigDsizePrefilter(packet, signature, signature->flags) ||
        ((signature->flags & SIG_FLAG_REQUIRE_FLOWVAR) != 0 && packet->flow->flowvar == NULL))
        return IDSLB_HOLD_NONE;
    if (kind == OPAQUE) return IDSLB_HOLD_KEYWORD;
    uint8_t alert_flags = 0;
    return DetectEnginePktInspectionRun(trial->thread, trial->detector, signature, packet->flow, packet,
                                        &alert_flags)
               ? IDSLB_HOLD_SIGNATURE
               : IDSLB_HOLD_NONE;
}

/* With the flow's own scanners, so that they find what Suricata's scan would. */
static struct hold scan_payload(const struct trial* trial) {
    Packet* packet = trial->packet;
    DetectEngineThreadCtx* detector = trial->detector;
    const SigGroupHead* group =
        PKT_IS_TOSERVER(packet) ? packet->flow->sgh_toserver : packet->flow->sgh_toclient;
    struct hold hold = {IDSLB_HOLD_NONE, 0};
    if (group == NULL) return hold;
    for (const PrefilterEngine* engine = group->payload_engines; engine != NULL;
         engine = engine->is_last ? NULL : engine + 1)
        engine->cb.Prefilter(detector, packet, engine->pectx);
    for (uint32_t i = 0; i < detector->pmq.rule_id_array_cnt && hold.reason == IDSLB_HOLD_NONE; ++i) {
        const Signature* signature = detector->de_ctx->sig_array[detector->pmq.rule_id_array[i]];
        if (header_fits(signature, packet))
            hold = (struct hold){try_signature(trial, signature), signature->id};
    }
    PMQ_RESET(&detector->pmq);
    return hold;
}

struct hold rule_out_signatures(struct analysis* analysis, ThreadVars* thread,
                                DetectEngineThreadCtx* detector, Packet* packet, struct lane_flow* state,
                                bool inspects_transaction) {
    const struct signature_set* set = set_of(analysis, packet, state);
    if (set == NULL) return (struct hold){IDSLB_HOLD_ENGINE, 0};
    struct trial trial = {analysis, thread, detector, packet, 0, inspects_transaction};
    PacketCreateMask(packet, &trial.mask, packet->flow->alproto, false);
    for (uint32_t i = 0; i < set->count; ++i) {
        const enum idslb_hold reason = try_signature(&trial, set->members[i]);
        if (reason != IDSLB_HOLD_NONE) return (struct hold){reason, set->members[i]->id};
    }
    const bool scans =
        (trial.mask & SIG_MASK_REQUIRE_PAYLOAD) != 0 && (packet->flags & PKT_NOPAYLOAD_INSPECTION) == 0;
    return scans ? scan_payload(&trial) : (struct hold){IDSLB_HOLD_NONE, 0};
}

struct size_range sizes_for(const Signature* signature) {
    if ((signature->flags & SIG_FLAG_DSIZE) == 0 || signature->dsize_mode == DETECT_UINT_NE) return ALL_SIZES;
    return (struct size_range){signature->dsize_low, signature->dsize_high};
}

/* On the short path, which has no reassembled data and no flags but ACK and PSH. */
static struct size_range sizes_that_pass_mask(const Signature* signature, const Flow* flow) {
    struct size_range sizes = sizes_for(signature);
    const bool inspects_payload = (flow->flags & FLOW_NOPAYLOAD_INSPECTION) == 0;
    if ((signature->mask & SIG_MASK_REQUIRE_FLAGS_UNUSUAL) != 0) return NO_SIZES;
    if ((signature->flags & SIG_FLAG_REQUIRE_FLOWVAR) != 0 && flow->flowvar == NULL) return NO_SIZES;
    if ((signature->mask & SIG_MASK_REQUIRE_PAYLOAD) != 0) {
        if (!inspects_payload) return NO_SIZES;
        sizes.least = MAX(sizes.least, 1);
    }
    if ((signature->mask & SIG_MASK_REQUIRE_NO_PAYLOAD) != 0 && inspects_payload) sizes.most = 0;
    return sizes.least <= sizes.most ? sizes : NO_SIZES;
}

struct size_range find_doubtful_sizes(struct analysis* analysis, DetectEngineThreadCtx* detector,
                                      Packet* packet, struct lane_flow* state) {
    const struct signature_set* set = set_of(analysis, packet, state);
    if (set == NULL) return ALL_SIZES;
    struct size_range all = NO_SIZES;
    for (uint32_t i = 0; i < set->count; ++i) {
        const Signature* signature = set->members[i];
        const enum signature_class kind = analysis->classes[signature->iid];
        /* A signature on a transaction keeps that from being settled. */
        if (kind == STEADY_TX || kind == UNSTEADY_TX) continue;
        if (!is_for_protocol(signature, packet->flow->alproto)) continue;
        if (kind == PURE && cannot_match_on_short_path(signature, detector, packet)) continue;
        const struct size_range sizes = sizes_that_pass_mask(signature, packet->flow);
        all = (struct size_range){MIN(all.least, sizes.least), MAX(all.most, sizes.most)};
    }
    return all;
}

/* Suricata fills the array from its start, and keeps no count. It does not clear what it adds to it. */
void clear_candidates(struct analysis* analysis, DetectEngineThreadCtx* detector) {
    const bool has_grown = analysis->candidates_size != detector->tx_candidates_size;
    analysis->candidates_size = detector->tx_candidates_size;
    for (uint32_t i = 0; i < analysis->candidates_size && (has_grown || detector->tx_candidates[i].s != NULL);
         ++i)
        detector->tx_candidates[i].s = NULL;
}

struct hold find_unsteady_candidate(const struct analysis* analysis, const DetectEngineThreadCtx* detector) {
    for (uint32_t i = 0; i < detector->tx_candidates_size && detector->tx_candidates[i].s != NULL; ++i) {
        const RuleMatchCandidateTx* candidate = &detector->tx_candidates[i];
        const bool is_done =
            candidate->flags != NULL &&
            (*candidate->flags & (DE_STATE_FLAG_FULL_INSPECT | DE_STATE_FLAG_SIG_CANT_MATCH)) != 0;
        if (!is_done && analysis->classes[candidate->s->iid] != STEADY_TX)
            return (struct hold){IDSLB_HOLD_KEYWORD, candidate->s->id};
    }
    return (struct hold){IDSLB_HOLD_NONE, 0};
}
