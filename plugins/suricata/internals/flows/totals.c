/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Adds the packets that the appliance kept from Suricata to their flow's record, and keeps the flow for as
 * long as they would have. */

#include "internals/flows/deadlines.h"
#include "internals/internals.h"

#include "flow-private.h"
#include "flow-storage.h"
#include "output-flow.h"
#include "output.h"

#define ROWS 65536
#define LOCKS 256
#define SECOND 1000000000ULL
/* Added to a flow's timeout, so that it is still there when its claim's deadline is looked at. */
#define GRACE_SECONDS 10

/* Where a flow's counters are. It belongs to the flow, which any of Suricata's threads may end. */
struct claim {
    struct claim* next;
    Flow* owner;
    uint64_t deadline_ns; /* when its flow ends unless the appliance has had a packet; 0 if there is none */
    const struct idslb_channel* channel;
    uint32_t flow;
    uint32_t sequence;
    uint32_t tunnel_bytes; /* Suricata counts a flow without its tunnel's headers */
    unsigned client_end;
    bool final;
    struct idslb_flow_counters counters;
};

static struct claim* rows[ROWS];
static pthread_mutex_t locks[LOCKS] = {[0 ... LOCKS - 1] = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local struct deadlines deadlines __attribute__((tls_model("initial-exec")));

static struct claim** lock_row(const struct idslb_channel* channel, uint32_t flow) {
    const size_t row = (flow + (uintptr_t)channel / sizeof *channel * 4099) % ROWS;
    pthread_mutex_lock(&locks[row % LOCKS]);
    return &rows[row];
}

static void unlock_row(struct claim** row) {
    pthread_mutex_unlock(&locks[(row - rows) % LOCKS]);
}

static void refresh(struct claim* claim) {
    if (!claim->final) idslb_read_flow(claim->channel, claim->flow, claim->sequence, &claim->counters);
}

static void note_packet_time(Flow* flow, uint64_t time_ns) {
    const SCTime_t time = {.secs = time_ns / SECOND, .usecs = time_ns % SECOND / 1000};
    if (SCTIME_CMP_GT(time, flow->lastts)) flow->lastts = time;
}

/* Does to the flow what the claim's packets would have. */
static void catch_up(Flow* flow, const struct claim* claim) {
    note_packet_time(flow, claim->counters.last_time_ns);
    const uint64_t* packets = claim->counters.packets;
    const bool is_answered = flow->todstpktcnt + packets[claim->client_end] != 0 &&
                             flow->tosrcpktcnt + packets[claim->client_end ^ 1] != 0;
    /* A flow with no row has ended. */
    if (flow->proto == IPPROTO_UDP && flow->flow_state == FLOW_STATE_NEW && is_answered && flow->fb != NULL)
        FlowUpdateState(flow, FLOW_STATE_ESTABLISHED);
}

/* This and the next need the claim's row and its flow locked. */
static void set_deadline(struct claim* claim, uint64_t now_ns) {
    Flow* flow = claim->owner;
    const uint32_t timeout = FlowGetTimeoutPolicy(flow);
    const uint64_t end_ns = nanoseconds_of(flow->lastts) + timeout * SECOND;
    if (end_ns > now_ns && add_deadline(&deadlines, (struct deadline){end_ns, claim->channel, claim->flow})) {
        claim->deadline_ns = end_ns;
        flow->timeout_policy = timeout + GRACE_SECONDS;
        return;
    }
    claim->deadline_ns = 0;
    flow->timeout_policy = timeout;
    if (flow->fb != NULL) SC_ATOMIC_SET(flow->fb->next_ts, 0); /* the flow manager then looks at its row */
}

static void review_claim(struct claim* claim, uint64_t now_ns) {
    refresh(claim);
    catch_up(claim->owner, claim);
    set_deadline(claim, now_ns);
}

static void review_due_claims(uint64_t now_ns) {
    while (has_due_deadline(&deadlines, now_ns)) {
        const struct deadline due = take_earliest_deadline(&deadlines);
        struct claim** row = lock_row(due.channel, due.flow);
        for (struct claim* claim = *row; claim != NULL; claim = claim->next) {
            if (claim->channel != due.channel || claim->flow != due.flow || claim->deadline_ns != due.time_ns)
                continue;
            /* A thread that ends the flow takes the two locks the other way round. */
            if (FLOWLOCK_TRYWRLOCK(claim->owner) != 0) {
                add_deadline(&deadlines, due);
                continue;
            }
            review_claim(claim, now_ns);
            FLOWLOCK_UNLOCK(claim->owner);
        }
        unlock_row(row);
    }
}

void review_claims(uint64_t now_ns) {
    if (unlikely(has_due_deadline(&deadlines, now_ns))) review_due_claims(now_ns);
}

void close_claims(void) {
    free(deadlines.items);
    deadlines = (struct deadlines){0};
}

void report_timeouts(struct idslb_report* report) {
    const FlowProtoTimeout* tcp = &flow_timeouts_normal[FLOW_PROTO_TCP];
    const FlowProtoTimeout* udp = &flow_timeouts_normal[FLOW_PROTO_UDP];
    /* To the appliance, 0 means that there is none. */
    report->timeouts = (struct idslb_flow_timeouts){.tcp_half_open = MAX(tcp->new_timeout, 1),
                                                    .tcp_established = MAX(tcp->est_timeout, 1),
                                                    .tcp_closed = MAX(tcp->closed_timeout, 1),
                                                    .udp_unanswered = MAX(udp->new_timeout, 1),
                                                    .udp_answered = MAX(udp->est_timeout, 1),
                                                    .udp_bypassed = MAX(udp->bypassed_timeout, 1)};
}

/* Returns whether there were new packets. */
static bool fill_in(FlowBypassInfo* info) {
    struct claim* claim = info->bypass_data;
    struct claim** row = lock_row(claim->channel, claim->flow);
    refresh(claim);
    catch_up(claim->owner, claim);
    const struct idslb_flow_counters counters = claim->counters;
    unlock_row(row);

    const uint64_t before = info->todstpktcnt + info->tosrcpktcnt;
    const unsigned client = claim->client_end;
    info->todstpktcnt = counters.packets[client];
    info->tosrcpktcnt = counters.packets[client ^ 1];
    info->todstbytecnt =
        counters.bytes[client] - MIN(counters.bytes[client], info->todstpktcnt * claim->tunnel_bytes);
    info->tosrcbytecnt =
        counters.bytes[client ^ 1] - MIN(counters.bytes[client ^ 1], info->tosrcpktcnt * claim->tunnel_bytes);
    return info->todstpktcnt + info->tosrcpktcnt != before;
}

static bool keep_if_active(Flow* flow, void* claim, time_t now) {
    (void)claim;
    (void)now;
    return fill_in(FlowGetStorageById(flow, GetFlowBypassInfoID()));
}

/* The connection may well go on. Its entry in the appliance stays. */
static void drop_claim(void* data) {
    struct claim* claim = data;
    struct claim** row = lock_row(claim->channel, claim->flow);
    struct claim** link = row;
    while (*link != claim) link = &(*link)->next;
    *link = claim->next;
    unlock_row(row);
    SCFree(claim);
}

static FlowBypassInfo* bypass_info_of(Flow* flow) {
    FlowBypassInfo* info = FlowGetStorageById(flow, GetFlowBypassInfoID());
    if (info != NULL) return info;
    info = SCCalloc(1, sizeof *info);
    FlowSetStorageById(flow, GetFlowBypassInfoID(), info);
    return info;
}

static bool has_ended(const struct claim* claim) {
    struct claim** row = lock_row(claim->channel, claim->flow);
    const bool final = claim->final;
    unlock_row(row);
    return final;
}

/* Moves an ended entry's totals into the flow's own, so that the flow can have a claim on the next entry. */
static void settle_claim(Flow* flow, FlowBypassInfo* info) {
    fill_in(info);
    flow->todstpktcnt = (uint32_t)MIN(flow->todstpktcnt + info->todstpktcnt, UINT32_MAX);
    flow->tosrcpktcnt = (uint32_t)MIN(flow->tosrcpktcnt + info->tosrcpktcnt, UINT32_MAX);
    flow->todstbytecnt += info->todstbytecnt;
    flow->tosrcbytecnt += info->tosrcbytecnt;
    drop_claim(info->bypass_data);
    *info = (FlowBypassInfo){0};
}

static void add_claim(Flow* flow) {
    const struct idslb_descriptor* descriptor = inspection.descriptor;
    FlowBypassInfo* info = bypass_info_of(flow);
    if (info == NULL) return;
    note_packet_time(flow, descriptor->time_ns); /* Suricata does not, for a flow that is bypassed already */
    if (info->bypass_data != NULL && has_ended(info->bypass_data)) settle_claim(flow, info);
    struct claim* claim = info->bypass_data;
    if (claim != NULL && (claim->channel != inspection.channel || claim->flow != descriptor->flow)) {
        fill_in(info);
        return; /* the same addresses in another tunnel */
    }
    if (claim == NULL) claim = SCCalloc(1, sizeof *claim);
    if (claim == NULL) return;

    struct claim** row = lock_row(inspection.channel, descriptor->flow);
    if (info->bypass_data == NULL) {
        const unsigned sender = (descriptor->flags & IDSLB_FROM_END_1) != 0 ? 1 : 0;
        *claim = (struct claim){
            .next = *row,
            .owner = flow,
            .channel = inspection.channel,
            .flow = descriptor->flow,
            .tunnel_bytes = descriptor->length - MIN(descriptor->length, inspection.claimed_length),
            .client_end = inspection.claimed_to_server ? sender : sender ^ 1};
        *row = claim;
    }
    claim->sequence = descriptor->sequence; /* the appliance goes by the latest verdict */
    if (claim->deadline_ns == 0) set_deadline(claim, descriptor->time_ns);
    flow->timeout_policy = FlowGetTimeoutPolicy(flow) + (claim->deadline_ns != 0 ? GRACE_SECONDS : 0);
    unlock_row(row);
    info->bypass_data = claim;
    info->BypassUpdate = keep_if_active;
    info->BypassFree = drop_claim;
}

/* Any earlier, and the packet's own alert would show a bypass. */
void claim_totals(void) {
    FLOWLOCK_WRLOCK(inspection.claimed);
    add_claim(inspection.claimed);
    FLOWLOCK_UNLOCK(inspection.claimed);
}

void take_final_totals(const struct idslb_channel* channel, uint32_t flow) {
    struct claim** row = lock_row(channel, flow);
    for (struct claim* claim = *row; claim != NULL; claim = claim->next) {
        if (claim->channel != channel || claim->flow != flow) continue;
        refresh(claim);
        claim->final = true;
    }
    unlock_row(row);
}

/* Runs before eve's flow logger, whichever way the flow ends. */
static int before_flow_record(ThreadVars* thread, void* unused, Flow* flow) {
    (void)thread;
    (void)unused;
    FlowBypassInfo* info = FlowGetStorageById(flow, GetFlowBypassInfoID());
    if (info != NULL && info->BypassFree == drop_claim) fill_in(info);
    return 0;
}

void register_totals_hook(void) {
    if (SCOutputRegisterFlowLogger("idslb", before_flow_record, NULL, start_stateless_logger, NULL) != 0)
        FatalError("cannot register the flow hook");
}

static FlowLogger log_netflow;

/* Unlike the flow record, this one reads only the flow's own counters. */
static int log_netflow_with_totals(ThreadVars* thread, void* data, Flow* flow) {
    const FlowBypassInfo* info = FlowGetStorageById(flow, GetFlowBypassInfoID());
    if (info == NULL) return log_netflow(thread, data, flow);
    const uint32_t packets[] = {flow->todstpktcnt, flow->tosrcpktcnt};
    flow->todstpktcnt = (uint32_t)MIN(packets[0] + info->todstpktcnt, UINT32_MAX);
    flow->tosrcpktcnt = (uint32_t)MIN(packets[1] + info->tosrcpktcnt, UINT32_MAX);
    flow->todstbytecnt += info->todstbytecnt;
    flow->tosrcbytecnt += info->tosrcbytecnt;
    const int result = log_netflow(thread, data, flow);
    flow->todstpktcnt = packets[0];
    flow->tosrcpktcnt = packets[1];
    flow->todstbytecnt -= info->todstbytecnt;
    flow->tosrcbytecnt -= info->tosrcbytecnt;
    return result;
}

void add_totals_to_netflow(void) {
    OutputModule* module = OutputGetModuleByConfName("eve-log.netflow");
    if (module == NULL) return;
    log_netflow = module->FlowLogFunc;
    module->FlowLogFunc = log_netflow_with_totals;
}
