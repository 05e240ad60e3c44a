/* SPDX-License-Identifier: GPL-2.0-only
 *
 * fast_lane = "verify": takes the short path's step on copies, lets Suricata's own decoder and flow worker
 * take the packet, and compares what they leave with the copies. */
#include "internals/short_path/short_path.h"

/* Where a buffer lies, and how much of it is spent, is the one thing that may differ. */
static void drop_layout(TcpStream* stream) {
    const uint64_t base = STREAM_BASE_OFFSET(stream);
    memset(&stream->sb, 0, sizeof stream->sb);
    stream->sb.region.stream_offset = base;
    stream->seg_tree.rbh_root = NULL;
}

/* The short path calls Suricata's own function for this, which cannot run on a copy. */
static void drop_pruning(TcpStream* stream) {
    stream->base_seq = stream->app_progress_rel = stream->raw_progress_rel = stream->log_progress_rel = 0;
    stream->sb.region.stream_offset = 0;
}

static struct observation observe_step(const struct prediction* prediction, const Flow* flow,
                                       const TcpSession* session, void* application) {
    if (flow->proto != IPPROTO_TCP) return observe(flow, NULL, application);
    TcpSession plain;
    memcpy(&plain, session, sizeof plain);
    drop_layout(&plain.client);
    drop_layout(&plain.server);
    if (!prediction->is_bulk_tls) drop_pruning(stream_from(&plain, prediction->to_server));
    return observe(flow, &plain, application);
}

void predict_step(const struct step* step) {
    struct prediction* prediction = &step->path->prediction;
    Flow flow;
    TcpSession session;
    struct step copy = *step;
    copy.is_on_copies = true;
    copy.flow = memcpy(&flow, step->flow, sizeof flow);
    if (step->session != NULL) copy.session = memcpy(&session, step->session, sizeof session);
    if (step->tls != NULL) copy.tls = memcpy(&prediction->tls, step->tls, sizeof prediction->tls);
    /* A reload turns this on at any moment. */
    step->path->keeps_window =
        step->path->keeps_window || (!step->path->is_inline && suricata_keeps_window());
    take_step(&copy);

    prediction->original = step->flow;
    prediction->is_bulk_tls = step->tls != NULL;
    prediction->stores_payload = step->stores_payload;
    prediction->to_server = step->to_server;
    prediction->expected =
        observe_step(prediction, &flow, copy.session, copy.tls != NULL ? copy.tls : flow.alstate);
    if (copy.tls == NULL) return;
    if (copy.tls->curr_connp == &copy.tls->client_connp) copy.tls->curr_connp = &step->tls->client_connp;
    if (copy.tls->curr_connp == &copy.tls->server_connp) copy.tls->curr_connp = &step->tls->server_connp;
}

Flow* take_predicted_flow(void) {
    if (inspection.short_path == NULL) return NULL;
    struct prediction* prediction = &inspection.short_path->prediction;
    Flow* flow = prediction->original;
    prediction->original = NULL;
    return flow;
}

bool met_memcap_in_step(const Packet* packet) {
    return inspection.short_path->prediction.stores_payload && (packet->flags & PKT_STREAM_ADD) == 0 &&
           (packet->flow->applied_exception_policy & EXCEPTION_TARGET_FLAG_REASSEMBLY_MEMCAP) != 0;
}

const char* find_difference_from_step(const Flow* flow) {
    const struct prediction* prediction = &inspection.short_path->prediction;
    const struct observation seen = observe_step(prediction, flow, flow->protoctx, flow->alstate);
    const char* difference = find_difference(&prediction->expected, &seen);
    if (difference != NULL || !prediction->is_bulk_tls) return difference;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the padding was copied too. */
    return memcmp(&prediction->tls, flow->alstate, sizeof prediction->tls) != 0 ? "the TLS parser" : NULL;
}
