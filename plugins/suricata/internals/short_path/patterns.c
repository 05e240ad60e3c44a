/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Works out once for each direction of a flow which signatures with a fast pattern could match its payloads.
 * That is a few dozen for QUIC, where Suricata scans for those of a whole group. Thousands of signatures have
 * only a few hundred headers, so a set is told by the headers that fit. Flows share equal sets. */
#include "internals/short_path/scanner.h"
#include "internals/short_path/short_path.h"

#include <sys/param.h>

#include "detect-engine-proto.h"

#define MAX_SETS 1024
/* A set is compiled once its flows have lost about as much time on the lane as compiling takes. */
#define PAYLOADS_FOR_EACH_PATTERN 32

struct port_range {
    uint16_t least, most;
};

/* Most are ruled out by these copies, without a look at the signature itself. */
struct header {
    const Signature* signature; /* the first that has it */
    struct port_range source, destination;
    bool is_for_tcp, is_for_udp;
};

struct candidate {
    const Signature* signature;
    uint32_t header;
};

struct pattern_set {
    struct scanner* scanner;
    bool is_ready;
    uint32_t payloads;
    uint32_t pattern_count;
    uint8_t* fitting; /* a bit for each header */
};

struct pattern_sets {
    uint32_t engine_version;
    hs_scratch_t* scratch;
    struct header* headers;
    struct candidate* candidates;
    uint32_t header_count, candidate_count;
    const Signature** members; /* room for those of one set */
    uint16_t count;
    uint64_t hashes[MAX_SETS];
    struct pattern_set sets[MAX_SETS]; /* the first stands for none */
};

static struct port_range range_of(const DetectPort* ports, bool is_any) {
    if (is_any) return (struct port_range){0, UINT16_MAX};
    struct port_range range = {UINT16_MAX, 0};
    for (; ports != NULL; ports = ports->next)
        range = (struct port_range){MIN(range.least, ports->port), MAX(range.most, ports->port2)};
    return range;
}

static bool are_same_ports(const DetectPort* one, const DetectPort* other) {
    for (; one != NULL && other != NULL; one = one->next, other = other->next) {
        if (one->port != other->port || one->port2 != other->port2) return false;
    }
    return one == other;
}

static bool are_same_lists(const void* one, size_t count, const void* other, size_t other_count,
                           size_t size) {
    return count == other_count && (count == 0 || memcmp(one, other, count * size) == 0);
}
#define HAVE_SAME(list, one, other) \
    are_same_lists((one)->list, (one)->list##_cnt, (other)->list, (other)->list##_cnt, sizeof *(one)->list)

/* In all that header_fits() and is_for_protocol() go by. */
static bool have_same_header(const Signature* one, const Signature* other) {
    const uint32_t flags = SIG_FLAG_TOSERVER | SIG_FLAG_TOCLIENT | SIG_FLAG_SRC_ANY | SIG_FLAG_DST_ANY |
                           SIG_FLAG_SP_ANY | SIG_FLAG_DP_ANY | SIG_FLAG_APPLAYER;
    if (((one->flags ^ other->flags) & flags) != 0 || one->alproto != other->alproto) return false;
    if (memcmp(&one->proto, &other->proto, sizeof one->proto) != 0) return false;
    if (!are_same_ports(one->sp, other->sp) || !are_same_ports(one->dp, other->dp)) return false;
    return HAVE_SAME(addr_src_match4, one, other) && HAVE_SAME(addr_dst_match4, one, other) &&
           HAVE_SAME(addr_src_match6, one, other) && HAVE_SAME(addr_dst_match6, one, other);
}

static uint32_t find_or_add_header(struct pattern_sets* sets, const Signature* signature) {
    const struct header wanted = {signature,
                                  range_of(signature->sp, (signature->flags & SIG_FLAG_SP_ANY) != 0),
                                  range_of(signature->dp, (signature->flags & SIG_FLAG_DP_ANY) != 0),
                                  DetectProtoContainsProto(&signature->proto, IPPROTO_TCP) != 0,
                                  DetectProtoContainsProto(&signature->proto, IPPROTO_UDP) != 0};
    for (uint32_t i = 0; i < sets->header_count; ++i) {
        const struct header* header = &sets->headers[i];
        if (header->source.least != wanted.source.least ||
            header->destination.least != wanted.destination.least)
            continue;
        if (have_same_header(header->signature, signature)) return i;
    }
    sets->headers[sets->header_count] = wanted;
    return sets->header_count++;
}

void free_pattern_sets(struct pattern_sets* sets) {
    if (sets == NULL) return;
    for (unsigned i = 1; i < sets->count; ++i) {
        if (sets->sets[i].scanner != NULL) release_scanner(sets->sets[i].scanner);
        SCFree(sets->sets[i].fitting);
    }
    hs_free_scratch(sets->scratch);
    SCFree(sets->headers);
    SCFree(sets->candidates);
    SCFree((void*)sets->members);
    SCFree(sets);
}

struct pattern_sets* make_pattern_sets(const DetectEngineCtx* engine) {
    struct pattern_sets* sets = SCCalloc(1, sizeof *sets);
    if (sets == NULL) return NULL;
    sets->engine_version = engine->version;
    sets->count = 1;
    sets->headers = SCCalloc(engine->sig_array_len + 1, sizeof(struct header));
    sets->candidates = SCCalloc(engine->sig_array_len + 1, sizeof(struct candidate));
    sets->members = (const Signature**)SCCalloc(engine->sig_array_len + 1, sizeof(const Signature*));
    if (sets->headers == NULL || sets->candidates == NULL || sets->members == NULL) {
        free_pattern_sets(sets);
        return NULL;
    }
    for (const Signature* signature = engine->sig_list; signature != NULL; signature = signature->next) {
        const enum signature_class kind = classify(signature);
        if ((kind != PURE && kind != OPAQUE) || !waits_for_pattern(signature)) continue;
        sets->candidates[sets->candidate_count++] =
            (struct candidate){signature, find_or_add_header(sets, signature)};
    }
    return sets;
}

static bool has_port(struct port_range range, uint16_t port) {
    return port >= range.least && port <= range.most;
}

static bool fits(const struct header* header, const Packet* packet) {
    if (!(PacketIsTCP(packet) ? header->is_for_tcp : header->is_for_udp)) return false;
    if (!has_port(header->source, packet->sp) || !has_port(header->destination, packet->dp)) return false;
    return is_for_protocol(header->signature, packet->flow->alproto) &&
           header_fits(header->signature, packet);
}

/* Returns how many there are. */
static uint32_t list_members(struct pattern_sets* sets, const uint8_t* fitting) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < sets->candidate_count; ++i) {
        if (isset(fitting, sets->candidates[i].header))
            sets->members[count++] = sets->candidates[i].signature;
    }
    return count;
}

static uint16_t find_equal_set(const struct pattern_sets* sets, const uint8_t* fitting, size_t size,
                               uint64_t hash) {
    for (uint16_t i = 1; i < sets->count; ++i) {
        if (sets->hashes[i] == hash && memcmp(sets->sets[i].fitting, fitting, size) == 0) return i;
    }
    return 0;
}

uint16_t find_pattern_set(struct pattern_sets* sets, const Packet* packet) {
    const size_t size = sets->header_count / CHAR_BIT + 1;
    uint8_t* fitting = SCCalloc(size, 1);
    if (fitting == NULL) return 0;
    uint64_t hash = 0;
    for (uint32_t i = 0; i < sets->header_count; ++i) {
        if (!fits(&sets->headers[i], packet)) continue;
        setbit(fitting, i);
        hash = hash * 1000003 + i + 1;
    }
    const uint16_t known = find_equal_set(sets, fitting, size, hash);
    if (known != 0 || sets->count == MAX_SETS) {
        SCFree(fitting);
        return known;
    }
    sets->hashes[sets->count] = hash;
    sets->sets[sets->count] =
        (struct pattern_set){.pattern_count = list_members(sets, fitting), .fitting = fitting};
    return sets->count++;
}

static bool get_ready(struct pattern_sets* sets, struct pattern_set* set) {
    if (set->scanner == NULL && ++set->payloads >= set->pattern_count * PAYLOADS_FOR_EACH_PATTERN) {
        set->scanner = order_scanner(sets->engine_version, sets->members, list_members(sets, set->fitting));
        set->payloads = 0;
    }
    set->is_ready = set->scanner != NULL && is_ready(set->scanner, &sets->scratch);
    return set->is_ready;
}

bool lacks_patterns(struct pattern_sets* sets, uint16_t number, const uint8_t* data, uint16_t size) {
    if (number == 0) return false;
    struct pattern_set* set = &sets->sets[number];
    if (set->pattern_count == 0) return true;
    if (!set->is_ready && !get_ready(sets, set)) return false;
    return finds_nothing(set->scanner, sets->scratch, data, size);
}
