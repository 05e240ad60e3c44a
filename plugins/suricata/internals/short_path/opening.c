/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Opens the short path for one direction of a flow, after a packet for which the lane has found nothing to
 * do. What is checked here can change only with a packet that takes another way, which checks it again or
 * closes both directions. */
#include "internals/short_path/short_path.h"

#include "decode-geneve.h"
#include "decode-teredo.h"
#include "decode-vxlan.h"

/* Working out a flow's patterns costs about as much as this many packets on the lane. */
#define PAYLOADS_BEFORE_PATTERNS 4

static bool has_usual_timestamps(const TcpStream* stream) {
    return (stream->flags & STREAMTCP_STREAM_FLAG_ZERO_TIMESTAMP) == 0 &&
           stream->os_policy != OS_POLICY_HPUX11;
}

static bool has_quiet_session(const Packet* packet) {
    const TcpSession* session = packet->flow->protoctx;
    REQUIRE(is_ordinary_segment(packet));
    /* Urgent data shifts all later offsets in the stream. */
    REQUIRE((session->tcp_packet_flags & TH_URG) == 0);
    /* The next packet of one end would clear each of these. */
    REQUIRE((session->flags & (STREAMTCP_FLAG_ZWP_TS | STREAMTCP_FLAG_ZWP_TC)) == 0);
    REQUIRE(((session->client.flags | session->server.flags) & STREAMTCP_STREAM_FLAG_KEEPALIVE) == 0);
    if ((session->flags & STREAMTCP_FLAG_TIMESTAMP) == 0) return true;
    REQUIRE(has_usual_timestamps(&session->client) && has_usual_timestamps(&session->server));
    return true;
}

static bool may_be_tunnel(uint16_t port, uint16_t other_port) {
    return DecodeTeredoEnabledForPort(port, other_port) || DecodeGeneveEnabledForPort(port, other_port) ||
           DecodeVXLANEnabledForPort(port) || DecodeVXLANEnabledForPort(other_port);
}

static bool is_quiet_flow(const Packet* packet) {
    /* Suricata counts each packet of such a flow. */
    if ((packet->flow->flags & FLOW_WRONG_THREAD) != 0) return false;
    if (PacketIsTCP(packet)) return has_quiet_session(packet);
    REQUIRE(!may_be_tunnel(packet->sp, packet->dp));
    return true;
}

/* All that decides which signatures can match, but for the variables. Those change only in detection. */
static uint64_t protocols_of(const Flow* flow) {
    const uint64_t ends = (uint64_t)flow->alproto_ts << 16 | flow->alproto_tc;
    const uint64_t states = (uint64_t)flow->flow_state << 2 | ((flow->flags & FLOW_DIR_REVERSED) != 0) << 1 |
                            ((flow->flags & FLOW_NOPAYLOAD_INSPECTION) != 0);
    return states << 48 | (uint64_t)flow->alproto << 32 | ends;
}

static bool follow_analysis(struct short_path* path, const struct analysis* analysis,
                            const DetectEngineCtx* engine) {
    if (path->pattern_sets != NULL && path->engine_version == engine->version) return true;
    forget_entries(path->entries);
    free_pattern_sets(path->pattern_sets);
    path->pattern_sets = make_pattern_sets(engine);
    path->engine_version = engine->version;
    path->checks_udp_sums = needs_checksums(analysis);
    path->checks_tcp_sums =
        path->checks_udp_sums || (stream_config.flags & STREAMTCP_INIT_FLAG_CHECKSUM_VALIDATION) != 0;
    return path->pattern_sets != NULL;
}

static void find_patterns(struct short_path* path, struct direction* direction, const Packet* packet) {
    if (direction->pattern_set != 0 || packet->payload_len == 0) return;
    if ((packet->flow->flags & FLOW_NOPAYLOAD_INSPECTION) != 0) return;
    if (++direction->payloads == PAYLOADS_BEFORE_PATTERNS)
        direction->pattern_set = find_pattern_set(path->pattern_sets, packet);
}

void open_short_path_for(struct packet_context* context) {
    struct short_path* path = context->lane->short_path;
    const Packet* packet = context->packet;
    Flow* flow = packet->flow;
    const struct arrival* arrival = &path->arrivals[inspection.descriptor - path->batch->descriptors];
    if (!arrival->is_plain || find_sender(flow, &arrival->frame, packet->livedev) == STRANGER ||
        !is_quiet_flow(packet) ||
        !follow_analysis(path, context->lane->analysis, context->detector->de_ctx)) {
        close_short_path_for(flow);
        return;
    }
    struct entry* entry = entry_for(path->entries, arrival->key, flow);
    if (entry->protocols != protocols_of(flow)) memset(entry->directions, 0, sizeof entry->directions);
    entry->protocols = protocols_of(flow);
    entry->session = flow->protoctx;
    entry->tls = PacketIsTCP(packet) && is_bulk_tls(flow) ? flow->alstate : NULL;

    struct direction* direction = &entry->directions[!PKT_IS_TOSERVER(packet)];
    direction->doubtful =
        find_doubtful_sizes(context->lane->analysis, context->detector, context->packet, &context->state);
    direction->is_settled = (context->state.settled & direction_bit(packet)) != 0;
    direction->is_open = true;
    find_patterns(path, direction, packet);
}
