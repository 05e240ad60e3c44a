/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Works out once for each direction of a flow which signatures with a fast pattern could match its payloads.
 * That is a few dozen for QUIC, where Suricata scans for those of a whole group. Flows share equal sets. */
#include "internals/short_path/scanner.h"
#include "internals/short_path/short_path.h"

#include "detect-engine-proto.h"

#define MAX_SETS 1024
/* A set is compiled once its flows have lost about as much time on the lane as compiling takes. */
#define PAYLOADS_FOR_EACH_PATTERN 32

struct port_range {
    uint16_t least, most;
};

/* Most signatures are ruled out by their ports, without a look at the signature itself. */
struct candidate {
    const Signature* signature;
    struct port_range source, destination;
};

struct candidates {
    uint32_t count;
    struct candidate* items;
};

struct pattern_set {
    struct scanner* scanner;
    bool is_ready;
    uint32_t payloads;
    uint32_t count;
    uint64_t hash;
    const Signature** members;
};

struct pattern_sets {
    uint32_t engine_version;
    hs_scratch_t* scratch;
    struct candidates for_tcp, for_udp;
    const Signature** wanted;
    uint16_t count;
    struct pattern_set sets[MAX_SETS]; /* the first stands for none */
};

static struct port_range range_of(const DetectPort* ports, bool is_any) {
    if (is_any) return (struct port_range){0, UINT16_MAX};
    struct port_range range = {UINT16_MAX, 0};
    for (; ports != NULL; ports = ports->next)
        range = (struct port_range){MIN(range.least, ports->port), MAX(range.most, ports->port2)};
    return range;
}

static void add_candidate(struct candidates* candidates, const Signature* signature, uint8_t protocol) {
    if (!DetectProtoContainsProto(&signature->proto, protocol)) return;
    candidates->items[candidates->count++] =
        (struct candidate){signature, range_of(signature->sp, (signature->flags & SIG_FLAG_SP_ANY) != 0),
                           range_of(signature->dp, (signature->flags & SIG_FLAG_DP_ANY) != 0)};
}

void free_pattern_sets(struct pattern_sets* sets) {
    if (sets == NULL) return;
    for (unsigned i = 1; i < sets->count; ++i) {
        if (sets->sets[i].scanner != NULL) release_scanner(sets->sets[i].scanner);
        SCFree((void*)sets->sets[i].members);
    }
    hs_free_scratch(sets->scratch);
    SCFree(sets->for_tcp.items);
    SCFree(sets->for_udp.items);
    SCFree((void*)sets->wanted);
    SCFree(sets);
}

struct pattern_sets* make_pattern_sets(const DetectEngineCtx* engine) {
    struct pattern_sets* sets = SCCalloc(1, sizeof *sets);
    if (sets == NULL) return NULL;
    sets->engine_version = engine->version;
    sets->count = 1;
    sets->for_tcp.items = SCCalloc(engine->sig_array_len + 1, sizeof(struct candidate));
    sets->for_udp.items = SCCalloc(engine->sig_array_len + 1, sizeof(struct candidate));
    sets->wanted = SCCalloc(engine->sig_array_len + 1, sizeof(const Signature*));
    if (sets->for_tcp.items == NULL || sets->for_udp.items == NULL || sets->wanted == NULL) {
        free_pattern_sets(sets);
        return NULL;
    }
    for (const Signature* signature = engine->sig_list; signature != NULL; signature = signature->next) {
        const enum signature_class kind = classify(signature);
        if ((kind != PURE && kind != OPAQUE) || !waits_for_pattern(signature)) continue;
        add_candidate(&sets->for_tcp, signature, IPPROTO_TCP);
        add_candidate(&sets->for_udp, signature, IPPROTO_UDP);
    }
    return sets;
}

static bool has_port(struct port_range range, uint16_t port) {
    return port >= range.least && port <= range.most;
}

static struct pattern_set list_members(const struct pattern_sets* sets, const Packet* packet) {
    const struct candidates* candidates = PacketIsTCP(packet) ? &sets->for_tcp : &sets->for_udp;
    struct pattern_set set = {.members = sets->wanted};
    for (uint32_t i = 0; i < candidates->count; ++i) {
        const struct candidate* candidate = &candidates->items[i];
        if (!has_port(candidate->source, packet->sp) || !has_port(candidate->destination, packet->dp))
            continue;
        if (!is_for_protocol(candidate->signature, packet->flow->alproto)) continue;
        if (!header_fits(candidate->signature, packet)) continue;
        set.members[set.count++] = candidate->signature;
        set.hash = set.hash * 1000003 + (uintptr_t)candidate->signature;
    }
    return set;
}

uint16_t find_pattern_set(struct pattern_sets* sets, const Packet* packet) {
    struct pattern_set wanted = list_members(sets, packet);
    const size_t size = wanted.count * sizeof(const Signature*);
    for (uint16_t i = 1; i < sets->count; ++i) {
        const struct pattern_set* set = &sets->sets[i];
        if (set->hash == wanted.hash && set->count == wanted.count &&
            memcmp((const void*)set->members, (const void*)wanted.members, size) == 0)
            return i;
    }
    void* members = sets->count < MAX_SETS ? SCMalloc(size + 1) : NULL;
    if (members == NULL) return 0;
    wanted.members = (const Signature**)memcpy(members, (const void*)wanted.members, size);
    sets->sets[sets->count] = wanted;
    return sets->count++;
}

static bool get_ready(struct pattern_sets* sets, struct pattern_set* set) {
    if (set->scanner == NULL && ++set->payloads >= set->count * PAYLOADS_FOR_EACH_PATTERN) {
        set->scanner = order_scanner(sets->engine_version, set->members, set->count);
        set->payloads = 0;
    }
    set->is_ready = set->scanner != NULL && is_ready(set->scanner, &sets->scratch);
    return set->is_ready;
}

bool lacks_patterns(struct pattern_sets* sets, uint16_t number, const uint8_t* data, uint16_t size) {
    if (number == 0) return false;
    struct pattern_set* set = &sets->sets[number];
    if (set->count == 0) return true;
    if (!set->is_ready && !get_ready(sets, set)) return false;
    return finds_nothing(set->scanner, sets->scratch, data, size);
}
