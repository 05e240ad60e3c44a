/* SPDX-License-Identifier: GPL-2.0-only */
#include "internals/pick_up/roles.h"

#include "app-layer-detect-proto.h"
#include "app-layer-parser.h"
#include "flow-util.h"
#include "rust.h"

static _Thread_local AppLayerProtoDetectThreadCtx* recogniser;

struct question {
    const Packet* packet;
    const uint8_t* data;
    uint32_t size;
    bool by_pattern; /* or else by the probes for its ports */
};

/* Asks Suricata's protocol detection, with a flow that is made for the question. */
static AppProto protocol_if_sent(const struct question* question, bool to_server) {
    const Packet* packet = question->packet;
    const uint32_t patterns = FLOW_TS_PM_ALPROTO_DETECT_DONE | FLOW_TC_PM_ALPROTO_DETECT_DONE;
    const uint32_t probes = FLOW_TS_PP_ALPROTO_DETECT_DONE | FLOW_TC_PP_ALPROTO_DETECT_DONE;
    /* An expectation is used up by asking, and is for new connections only. */
    const uint32_t expectations = FLOW_TS_PE_ALPROTO_DETECT_DONE | FLOW_TC_PE_ALPROTO_DETECT_DONE;
    Flow flow = {
        .proto = packet->proto,
        .protomap = FlowGetProtoMapping(packet->proto),
        .sp = to_server ? packet->sp : packet->dp,
        .dp = to_server ? packet->dp : packet->sp,
        .flags = expectations | (question->by_pattern ? probes : patterns),
    };
    bool is_reversed = false;
    const AppProto protocol =
        AppLayerProtoDetectGetProto(recogniser, &flow, question->data, question->size, packet->proto,
                                    to_server ? STREAM_TOSERVER : STREAM_TOCLIENT, &is_reversed);
    if (is_reversed || !AppProtoIsValid(protocol)) return ALPROTO_UNKNOWN;
    return AppLayerParserProtoIsRegistered(packet->proto, protocol) ? protocol : ALPROTO_UNKNOWN;
}

/* Suricata's patterns for TLS fit both directions, and records in the middle of a connection too. */
static enum role role_in_tls(const uint8_t* data, uint32_t size) {
    enum { handshake_record = 22, message_type = 5, client_hello = 1, server_hello = 2 };
    if (size <= message_type || data[0] != handshake_record) return UNKNOWN_ROLE;
    if (data[message_type] == client_hello) return CLIENT;
    return data[message_type] == server_hello ? SERVER : UNKNOWN_ROLE;
}

static struct recognition ask(const struct question* question) {
    const AppProto as_client = protocol_if_sent(question, true);
    const AppProto as_server = protocol_if_sent(question, false);
    struct recognition answer = {EITHER, as_client != ALPROTO_UNKNOWN ? as_client : as_server,
                                 question->by_pattern};
    if (answer.protocol == ALPROTO_TLS) {
        answer.role = role_in_tls(question->data, question->size);
    } else if (as_server == ALPROTO_UNKNOWN) {
        answer.role = CLIENT;
    } else if (as_client == ALPROTO_UNKNOWN) {
        answer.role = SERVER;
    }
    if (answer.protocol == ALPROTO_UNKNOWN || answer.role == UNKNOWN_ROLE) return (struct recognition){0};
    return answer;
}

struct recognition recognise(const Packet* packet, const uint8_t* data, uint32_t size) {
    if (recogniser == NULL) recogniser = AppLayerProtoDetectGetCtxThread();
    if (recogniser == NULL || size == 0) return (struct recognition){0};
    const struct recognition by_pattern = ask(&(struct question){packet, data, size, true});
    return by_pattern.role != UNKNOWN_ROLE ? by_pattern : ask(&(struct question){packet, data, size, false});
}

void turn_round_if_answer(Packet* packet) {
    Flow* flow = packet->flow;
    const struct idslb_descriptor* descriptor = inspection.descriptor;
    if ((descriptor->flags & IDSLB_PICK_UP) == 0 || packet->recursion_level != descriptor->depth) return;
    if (flow->todstpktcnt != 1 || flow->tosrcpktcnt != 0) return;
    const enum role role = recognise(packet, packet->payload, packet->payload_len).role;
    if (role == CLIENT) return;
    if (role != SERVER && sender_in_hand() == client_by_appliance()) return;
    PacketSwap(packet);
    FlowSwap(flow);
}

void close_recogniser(void) {
    if (recogniser != NULL) AppLayerProtoDetectDestroyCtxThread(recogniser);
    recogniser = NULL;
}
