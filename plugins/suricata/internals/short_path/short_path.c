/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Takes one packet of a batch, if all checks hold. Until they do, nothing is written. */
#include "internals/short_path/short_path.h"

#include "detect-engine-tag.h"
#include "host.h"
#include "util-flow-rate.h"
#include "util-macset.h"
#include "util-time.h"

#define PACKETS_AHEAD 4
#define CACHE_LINE 64
#define QUIC_FORM_BITS 0xc0
#define QUIC_SHORT_HEADER 0x40

SC_ATOMIC_EXTERN(unsigned int, num_tags);

struct short_path* open_short_path(struct lane* lane, ThreadVars* thread, struct flow_worker* worker,
                                   const DecodeThreadVars* decoder) {
    if (FlowRateStorageEnabled()) {
        SCLogNotice("the short path is off, because flow.rate-tracking looks at every packet");
        return NULL;
    }
    struct short_path* path = SCCalloc(1, sizeof *path);
    if (path == NULL) FatalError("out of memory");
    *path = (struct short_path){.lane = lane,
                                .thread = thread,
                                .worker = worker,
                                .decoder = decoder,
                                .entries = make_entries(),
                                .is_inline = StreamTcpInlineMode(),
                                .notes_macs = MacSetFlowStorageEnabled(),
                                .stand_in = SCCalloc(1, sizeof(Packet))};
    if (path->entries == NULL || path->stand_in == NULL) FatalError("out of memory");
    return path;
}

void close_short_path(struct short_path* path) {
    if (path == NULL) return;
    free_pattern_sets(path->pattern_sets);
    SCFree(path->stand_in);
    SCFree(path);
}

static bool read_arrival(const struct idslb_descriptor* descriptor, struct arrival* arrival) {
    if (descriptor->kind != IDSLB_PACKET) return false;
    /* With any of these, the plugin has more to do for the packet. */
    REQUIRE((descriptor->flags & (IDSLB_OPENS | IDSLB_PICK_UP | IDSLB_SHUNT | IDSLB_UNWRAPPED)) == 0);
    if (!read_plain_frame(descriptor->data, descriptor->length, &arrival->frame)) return false;
    arrival->key = key_of(&arrival->frame, descriptor->link);
    return true;
}

static void prefetch_lines(const void* start, size_t size) {
    for (size_t at = 0; at < size; at += CACHE_LINE) __builtin_prefetch((const uint8_t*)start + at, 1);
    __builtin_prefetch((const uint8_t*)start + size - 1, 1);
}

static void prefetch_state(struct short_path* path, unsigned place) {
    if (place >= path->batch->count || !path->arrivals[place].is_plain) return;
    const struct entry* entry = find_entry(path->entries, path->arrivals[place].key);
    if (entry == NULL) return;
    prefetch_lines(entry->flow, sizeof(Flow));
    if (entry->session != NULL) prefetch_lines(entry->session, sizeof(TcpSession));
    if (entry->tls == NULL) return;
    const SSLState* tls = entry->tls;
    prefetch_lines(tls, offsetof(SSLState, client_connp.content_type));
    __builtin_prefetch(&tls->server_connp, 1);
}

/* Suricata hands flows that have timed out to its flow worker, which logs them between its packets. */
static void wake_flow_worker(const struct short_path* path) {
    if (path->worker->lookup.work_queue.len != 0) TmThreadsSetFlag(path->thread, THV_CAPTURE_INJECT_PKT);
}

void look_ahead(const struct idslb_batch* batch) {
    struct short_path* path = inspection.short_path;
    if (path == NULL) return;
    path->batch = batch;
    if (!path->keeps_window && !path->is_inline && batch->count != 0)
        path->keeps_window = suricata_keeps_window();
    for (unsigned i = 0; i < batch->count; ++i) {
        struct arrival* arrival = &path->arrivals[i];
        arrival->is_plain = read_arrival(&batch->descriptors[i], arrival);
        if (arrival->is_plain) prefetch_row(path->entries, arrival->key);
    }
    for (unsigned i = 0; i < PACKETS_AHEAD; ++i) prefetch_state(path, i);
}

static bool is_tagged_host(const struct plain_frame* frame, size_t which) {
    const size_t size = frame->is_ipv6 ? 16 : 4;
    Address address = {.family = frame->is_ipv6 ? AF_INET6 : AF_INET};
    memcpy(address.addr_data8, frame->addresses + which * size, size);
    Host* host = HostLookupHostFromHash(&address);
    if (host == NULL) return false;
    const bool is_tagged = TagHostHasTag(host) != 0;
    HostRelease(host);
    return is_tagged;
}

static bool has_tagged_host(const struct plain_frame* frame) {
    return SC_ATOMIC_GET(num_tags) != 0 && (is_tagged_host(frame, 0) || is_tagged_host(frame, 1));
}

/* The lane has admitted the flow, so it has no parser or is QUIC. */
static bool admit_plain_datagram(const struct step* step) {
    if (step->flow->alstate == NULL) return true;
    if (step->frame->payload_length == 0) return true;
    REQUIRE((step->frame->payload[0] & QUIC_FORM_BITS) == QUIC_SHORT_HEADER);
    return true;
}

static bool has_good_sums(const struct step* step) {
    const struct plain_frame* frame = step->frame;
    REQUIRE(frame->is_ipv6 || add_up(frame->network, IPV4_HEADER_LEN) % UINT16_MAX == 0);
    if (frame->protocol == IPPROTO_TCP) {
        if (!step->path->checks_tcp_sums) return true;
        if (was_verified_by_port(step->descriptor, frame->network)) return true;
    } else {
        if (!step->path->checks_udp_sums) return true;
        /* A zero is no checksum to Suricata. */
        const bool has_none = read_16_bits(frame->transport + 6) == 0;
        REQUIRE(!has_none || !frame->is_ipv6);
        if (has_none) return true;
    }
    const uint16_t size = (uint16_t)(frame->payload + frame->payload_length - frame->transport);
    /* The addresses lie right before the transport header. */
    const uint64_t sum = add_up(frame->addresses, (uint32_t)(frame->transport - frame->addresses) + size);
    REQUIRE((sum + htons(frame->protocol) + htons(size)) % UINT16_MAX == 0);
    return true;
}

static bool admit_step(struct step* step, const LiveDevice* link) {
    const struct short_path* path = step->path;
    const struct plain_frame* frame = step->frame;
    const Flow* flow = step->flow;
    const enum sender sender = find_sender(flow, frame, link);
    REQUIRE(sender != STRANGER);
    step->to_server = (sender == FIRST_END) != ((flow->flags & FLOW_DIR_REVERSED) != 0);
    step->direction = &step->entry->directions[!step->to_server];
    REQUIRE(step->direction->is_open);
    /* Signatures on the protocol alone run on a direction's first packet after protocol detection has ended.
     */
    REQUIRE((flow->flags & (step->to_server ? FLOW_PROTO_DETECT_TS_DONE : FLOW_PROTO_DETECT_TC_DONE)) == 0);
    REQUIRE(path->worker->detector->de_ctx->version == path->engine_version);
    REQUIRE(is_current(path->thread, flow, step->time));
    REQUIRE(!is_in_range(step->direction->doubtful, frame->payload_length));
    REQUIRE(!has_tagged_host(frame));

    step->session = flow->protoctx;
    step->tls = step->entry->tls != NULL ? flow->alstate : NULL;
    if (!(frame->protocol == IPPROTO_TCP ? admit_plain_segment(step) : admit_plain_datagram(step)))
        return false;
    if (!has_good_sums(step)) return false;
    if (frame->payload_length == 0 || (flow->flags & FLOW_NOPAYLOAD_INSPECTION) != 0) return true;
    REQUIRE(lacks_patterns(path->pattern_sets, step->direction->pattern_set, frame->payload,
                           frame->payload_length));
    return true;
}

void take_step(const struct step* step) {
    update_flow_record(step);
    if (step->frame->protocol == IPPROTO_TCP) update_session_by(step);
}

static void count_step(const struct step* step) {
    count_decoded(step);
    count_frame(step->path->lane->counters, held_for(IDSLB_HOLD_NONE), step->descriptor->length);
    count_short_packet(step->path->lane->counters);
    if (step->frame->payload_length != 0) count_read_payload(step->frame->payload_length);
    move_clock(step->path->lane, step->path->thread, step->time);
}

static bool take_or_predict(struct step* step, const LiveDevice* link) {
    if (!admit_step(step, link)) return false;
    if (step->path->lane->verifies) {
        predict_step(step);
        return false;
    }
    if (step->stores_payload && !store_payload(step)) return false;
    take_step(step);
    count_step(step);
    return true;
}

bool take_short_path(const struct idslb_descriptor* descriptor, SCTime_t time, const LiveDevice* link) {
    struct short_path* path = inspection.short_path;
    if (path == NULL) return false;
    const unsigned place = (unsigned)(descriptor - path->batch->descriptors);
    prefetch_state(path, place + PACKETS_AHEAD);
    if (place + 1 == path->batch->count) wake_flow_worker(path);
    const struct arrival* arrival = &path->arrivals[place];
    struct entry* entry = arrival->is_plain ? find_entry(path->entries, arrival->key) : NULL;
    Flow* flow = entry != NULL ? lock_flow_of(entry) : NULL;
    if (flow == NULL) return false;
    entry->last_second = (uint16_t)SCTIME_SECS(time);
    struct step step = {.path = path,
                        .descriptor = descriptor,
                        .frame = &arrival->frame,
                        .entry = entry,
                        .time = time,
                        .flow = flow};
    const bool is_done = take_or_predict(&step, link);
    FLOWLOCK_UNLOCK(flow);
    return is_done;
}
