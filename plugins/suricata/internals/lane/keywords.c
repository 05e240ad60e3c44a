/* SPDX-License-Identifier: GPL-2.0-only
 *
 * What the lane knows of Suricata's keywords. One that is not named here keeps its packets out. Before
 * naming one, read its match function for every option, and add those to test_lane_keywords.py. */
#include "internals/lane/lane.h"

#include "detect-content.h"
#include "detect-flow.h"
#include "detect-pcre.h"
#include "detect-xbits.h"

/* What a keyword's result depends on. None but the last changes anything. */
enum input { FLOW_STATE = 1, BUFFER = 2, PACKET = 4, CHECKSUM = 8, UNKNOWN = 16 };

/* These options hold for all of a direction's packets on the lane, or for none. only_frag and no_frag do not.
 */
static enum input input_of_flow(const DetectFlowData* options) {
    const uint16_t of_flow = DETECT_FLOW_FLAG_TOSERVER | DETECT_FLOW_FLAG_TOCLIENT |
                             DETECT_FLOW_FLAG_ESTABLISHED | DETECT_FLOW_FLAG_NOT_ESTABLISHED |
                             DETECT_FLOW_FLAG_STATELESS;
    return (options->flags & ~of_flow) == 0 ? FLOW_STATE : PACKET;
}

/* Another flow may set such a bit at any time. */
static enum input input_of_bit(const DetectXbitsData* options) {
    const bool only_reads =
        options->cmd == DETECT_XBITS_CMD_ISSET || options->cmd == DETECT_XBITS_CMD_ISNOTSET;
    return only_reads && options->type != VAR_TYPE_TX_BIT ? PACKET : UNKNOWN;
}

static enum input input_of(const SigMatchData* keyword) {
    switch (keyword->type) {
        case DETECT_FLOW: return input_of_flow((const DetectFlowData*)keyword->ctx);
        case DETECT_FLOWBITS: /* those that set one run after the match, in another list */
        case DETECT_FLOWINT:
        case DETECT_SAMEIP: return FLOW_STATE;

        case DETECT_HOSTBITS:
        case DETECT_XBITS: return input_of_bit((const DetectXbitsData*)keyword->ctx);

        case DETECT_CONTENT:
            return (((const DetectContentData*)keyword->ctx)->flags & DETECT_CONTENT_REPLACE) == 0 ? BUFFER
                                                                                                   : UNKNOWN;
        case DETECT_PCRE:
            return ((const DetectPcreData*)keyword->ctx)->idx == 0 ? BUFFER : UNKNOWN; /* captures */
        case DETECT_ABSENT:
        case DETECT_APP_LAYER_EVENT:
        case DETECT_BSIZE:
        case DETECT_BYTEJUMP:
        case DETECT_BYTETEST:
        case DETECT_ISDATAAT:
        case DETECT_SSL_STATE:
        case DETECT_SSL_VERSION:
        case DETECT_TLS_CHAIN_LEN:
        case DETECT_TLS_ISSUERDN:
        case DETECT_TLS_NOTAFTER:
        case DETECT_TLS_NOTBEFORE:
        case DETECT_TLS_SUBJECT:
        case DETECT_TLS_VERSION: return BUFFER;

        case DETECT_IPV4_CSUM:
        case DETECT_ICMPV4_CSUM:
        case DETECT_ICMPV6_CSUM:
        case DETECT_ACK:
        case DETECT_APP_LAYER_PROTOCOL:
        case DETECT_DSIZE:
        case DETECT_FLAGS:
        case DETECT_FLOWVAR:
        case DETECT_FLOW_AGE:
        case DETECT_FLOW_BYTES:
        case DETECT_FLOW_BYTES_TO_CLIENT:
        case DETECT_FLOW_BYTES_TO_SERVER:
        case DETECT_FLOW_PKTS:
        case DETECT_FLOW_PKTS_TO_CLIENT:
        case DETECT_FLOW_PKTS_TO_SERVER:
        case DETECT_FRAGBITS:
        case DETECT_FRAGOFFSET:
        case DETECT_ICMP_ID:
        case DETECT_ICMP_SEQ:
        case DETECT_ICODE:
        case DETECT_ID:
        case DETECT_IPOPTS:
        case DETECT_IPREP:
        case DETECT_ITYPE:
        case DETECT_SEQ:
        case DETECT_STREAM_SIZE:
        case DETECT_TCPMSS:
        case DETECT_TCP_WSCALE:
        case DETECT_TOS:
        case DETECT_TTL:
        case DETECT_VLAN_ID:
        case DETECT_VLAN_LAYERS:
        case DETECT_WINDOW: return PACKET;

        case DETECT_TCPV4_CSUM:
        case DETECT_TCPV6_CSUM:
        case DETECT_UDPV4_CSUM:
        case DETECT_UDPV6_CSUM: return CHECKSUM;
        default: return UNKNOWN;
    }
}

static unsigned inputs_of(const SigMatchData* list) {
    unsigned inputs = 0;
    for (; list != NULL; list = list->is_last ? NULL : list + 1) inputs |= input_of(list);
    return inputs;
}

/* Of the part that Suricata runs on the packet itself. */
static unsigned packet_inputs_of(const Signature* signature) {
    unsigned inputs = inputs_of(signature->sm_arrays[DETECT_SM_LIST_MATCH]);
    for (const DetectEnginePktInspectionEngine* engine = signature->pkt_inspect; engine != NULL;
         engine = engine->next) {
        if (engine->sm_list == DETECT_SM_LIST_PMATCH) {
            inputs |= PACKET | inputs_of(signature->sm_arrays[DETECT_SM_LIST_PMATCH]);
        } else if (engine->sm_list != DETECT_SM_LIST_MATCH) {
            inputs |= UNKNOWN; /* a buffer such as tcp.hdr, which Suricata caches */
        }
    }
    return inputs;
}

static bool runs_script(const DetectEngineTransforms* transforms) {
    for (int i = 0; transforms != NULL && i < transforms->cnt; ++i) {
        if (transforms->transforms[i].transform == DETECT_TRANSFORM_LUAXFORM) return true;
    }
    return false;
}

static bool is_steady(const Signature* signature) {
    for (const DetectEngineAppInspectionEngine* engine = signature->app_inspect; engine != NULL;
         engine = engine->next) {
        if (engine->stream || runs_script(engine->v2.transforms) || (inputs_of(engine->smd) & ~BUFFER) != 0)
            return false;
    }
    return (packet_inputs_of(signature) & ~FLOW_STATE) == 0;
}

enum signature_class classify(const Signature* signature) {
    if (signature->app_inspect != NULL) return is_steady(signature) ? STEADY_TX : UNSTEADY_TX;
    if (signature->type == SIG_TYPE_IPONLY || signature->frame_inspect != NULL ||
        (signature->mask & (SIG_MASK_REQUIRE_FLAGS_INITDEINIT | SIG_MASK_REQUIRE_ENGINE_EVENT)) != 0)
        return NEVER_ON_LANE;
    return (packet_inputs_of(signature) & UNKNOWN) == 0 ? PURE : OPAQUE;
}

const struct DetectContentData_* fast_pattern_of(const Signature* signature) {
    for (const SigMatchData* keyword = signature->sm_arrays[DETECT_SM_LIST_PMATCH]; keyword != NULL;
         keyword = keyword->is_last ? NULL : keyword + 1) {
        const DetectContentData* content = (const DetectContentData*)keyword->ctx;
        if (keyword->type == DETECT_CONTENT && (content->flags & DETECT_CONTENT_MPM) != 0) return content;
    }
    return NULL;
}

/* Suricata considers such a signature only once a scan has found its fast pattern. */
bool waits_for_pattern(const Signature* signature) {
    if ((signature->flags & SIG_FLAG_MPM_NEG) != 0) return false;
    for (const DetectEngineAppInspectionEngine* engine = signature->app_inspect; engine != NULL;
         engine = engine->next) {
        if (engine->mpm) return true;
    }
    return fast_pattern_of(signature) != NULL;
}

/* Such a signature may be a candidate on one packet and not on the next. */
bool tests_packet_of_transaction(const Signature* signature) {
    return signature->app_inspect != NULL && (packet_inputs_of(signature) & ~FLOW_STATE) != 0;
}

bool tests_checksum(const Signature* signature) {
    return (packet_inputs_of(signature) & CHECKSUM) != 0;
}

/* Suricata declares these options in detect-csum.c. They start with whether a good checksum is wanted. */
static bool wants_bad_checksum(const SigMatchData* keyword) {
    const bool is_on_checksum = input_of(keyword) == CHECKSUM || keyword->type == DETECT_IPV4_CSUM;
    return is_on_checksum && *(const int16_t*)keyword->ctx == 0;
}

static bool fails_for_flow(const SigMatchData* keyword, const Signature* signature,
                           DetectEngineThreadCtx* detector, Packet* packet) {
    if (input_of(keyword) != FLOW_STATE && keyword->type != DETECT_APP_LAYER_PROTOCOL) return false;
    return sigmatch_table[keyword->type].Match(detector, packet, signature, keyword->ctx) <= 0;
}

bool cannot_match_on_short_path(const Signature* signature, DetectEngineThreadCtx* detector, Packet* packet) {
    for (const SigMatchData* keyword = signature->sm_arrays[DETECT_SM_LIST_MATCH]; keyword != NULL;
         keyword = keyword->is_last ? NULL : keyword + 1) {
        if (wants_bad_checksum(keyword) || fails_for_flow(keyword, signature, detector, packet)) return true;
    }
    return false;
}
