/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Adds the packets that the appliance kept from Suricata to their flow's record. */

#include "plugin.h"

#include "flow-storage.h"
#include "output-flow.h"
#include "output.h"

#define ROWS 65536
#define LOCKS 256

/* Where a flow's counters are. It belongs to the flow, which any of Suricata's threads may end. */
struct claim {
    struct claim* next;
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

/* Returns whether there were new packets. */
static bool fill_in(FlowBypassInfo* info) {
    struct claim* claim = info->bypass_data;
    struct claim** row = lock_row(claim->channel, claim->flow);
    refresh(claim);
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
    if (!fill_in(FlowGetStorageById(flow, GetFlowBypassInfoID()))) return false;
    flow->lastts = SCTIME_FROM_SECS(now);
    return true;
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

static void add_claim(Flow* flow) {
    const struct idslb_descriptor* descriptor = inspection.descriptor;
    FlowBypassInfo* info = bypass_info_of(flow);
    if (info == NULL) return;
    struct claim* claim = info->bypass_data;
    if (claim != NULL && (claim->channel != inspection.channel || claim->flow != descriptor->flow)) {
        fill_in(info);
        return; /* the same addresses in another tunnel, or a later entry */
    }
    if (claim == NULL) claim = SCCalloc(1, sizeof *claim);
    if (claim == NULL) return;

    struct claim** row = lock_row(inspection.channel, descriptor->flow);
    if (info->bypass_data == NULL) {
        const unsigned sender = (descriptor->flags & IDSLB_FROM_END_1) != 0 ? 1 : 0;
        *claim = (struct claim){
            .next = *row,
            .channel = inspection.channel,
            .flow = descriptor->flow,
            .tunnel_bytes = descriptor->length - MIN(descriptor->length, inspection.claimed_length),
            .client_end = inspection.claimed_to_server ? sender : sender ^ 1};
        *row = claim;
    }
    claim->sequence = descriptor->sequence; /* the appliance goes by the latest verdict */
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
