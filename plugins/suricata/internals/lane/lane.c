/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Stands in the flow worker's slot. A packet goes one of three ways:
 *
 *   not admitted   to the flow worker, untouched
 *   held           through Suricata's flow and stream updates, and then its detection and outputs
 *   on the lane    through the same updates, and no further
 */
#include "internals/lane/lane.h"

#include "detect-engine-tag.h"
#include "flow-storage.h"
#include "output.h"
#include "stream-tcp-reassemble.h"
#include "util-time.h"

SC_ATOMIC_EXTERN(unsigned int, num_tags);

static TmSlotFunc flow_worker;
static FlowStorageId storage;

struct lane_flow load_lane_flow(const Flow* flow) {
    struct lane_flow state;
    _Static_assert(sizeof state == sizeof *flow->storage, "it lies in the slot itself");
    memcpy(&state, &flow->storage[storage.id], sizeof state);
    return state;
}

void store_lane_flow(Flow* flow, struct lane_flow state) {
    memcpy(&flow->storage[storage.id], &state, sizeof state);
}

/* The lane has judged the packet itself, and knows better what its detection means for the flow. */
static bool is_being_decided(const struct lane* lane, const Flow* flow) {
    return lane->context != NULL && lane->context->is_deciding && lane->context->packet->flow == flow;
}

void unsettle_flow(Flow* flow) {
    if (inspection.lane == NULL || is_being_decided(inspection.lane, flow)) return;
    struct lane_flow state = load_lane_flow(flow);
    state.settled = 0;
    store_lane_flow(flow, state);
    close_short_path_for(flow);
}

bool calls_outputs(const Packet* packet) {
    return (packet->flags & PKT_HAS_TAG) != 0 || outputs_need_every_packet();
}

/* Does what little detection does for a packet that matches nothing. */
static void skip_detection(const struct packet_context* context) {
    Packet* packet = context->packet;
    if (SC_ATOMIC_GET(num_tags) != 0) TagHandlePacket(context->detector->de_ctx, context->detector, packet);
    if ((packet->flags & PKT_DETECT_HAS_STREAMDATA) != 0)
        StreamReassembleRawUpdateProgress(packet->flow->protoctx, packet,
                                          context->detector->raw_stream_progress);
    if (calls_outputs(packet)) {
        OutputLoggerLog(context->thread, packet, context->worker->outputs);
    } else {
        note_reading(packet);
        note_flow_state(packet);
    }
}

void move_clock(struct lane* lane, const ThreadVars* thread, SCTime_t time) {
    if (lane->clock_second == SCTIME_SECS(time)) return;
    lane->clock_second = SCTIME_SECS(time);
    TimeSetByThread(thread->id, time);
}

static void take_lane(struct packet_context* context, Flow* flow) {
    Packet* packet = context->packet;
    FlowReference(&packet->flow, flow);
    packet->flags |= PKT_HAS_FLOW;
    move_clock(context->lane, context->thread, packet->ts);
    update_flow(context->thread, context->worker, context->detector, packet);
    decide_on_detection(context);
    if (context->hold.reason == IDSLB_HOLD_NONE) {
        skip_detection(context);
    } else {
        Detect(context->thread, packet, context->detector);
        OutputLoggerLog(context->thread, packet, context->worker->outputs);
    }
    conclude(context);
    release_flow(packet);
}

static TmEcode run_packet(struct packet_context* context) {
    if (context->lane->verifies) return verify_packet(context, flow_worker);
    Flow* flow = admit(context);
    if (flow == NULL) return flow_worker(context->thread, context->packet, context->worker);
    take_lane(context, flow);
    return TM_ECODE_OK;
}

static TmEcode run_slot(ThreadVars* thread, Packet* packet, void* worker) {
    if (inspection.descriptor == NULL || PKT_IS_PSEUDOPKT(packet)) return flow_worker(thread, packet, worker);
    struct lane* lane = inspection.lane;
    struct packet_context context = {.lane = lane, .thread = thread, .worker = worker, .packet = packet};
    lane->context = &context;
    const TmEcode result = run_packet(&context);
    lane->context = NULL;
    /* A tunnel's frame counts as its innermost packet does, which comes first. */
    if (!inspection.is_counted) count_frame(lane->counters, context.hold, inspection.descriptor->length);
    inspection.is_counted = true;
    return result;
}

static void keep_state(void* state) {
    (void)state;
}

void register_lane(void) {
    if (!is_lane_wanted()) return;
    storage = FlowStorageRegister("idslb-lane", sizeof(void*), NULL, keep_state);
    if (storage.id < 0) FatalError("cannot register the fast lane's flow storage");
    register_short_path();
}

void watch_lane(void) {
    if (is_lane_wanted() && (idslb_appliance(appliance)->flags & IDSLB_VERIFY_LANE) != 0)
        register_verify_hooks();
}

void put_lane_before(TmSlot* slot) {
    if (!is_lane_wanted()) return;
    flow_worker = slot->SlotFunc;
    slot->SlotFunc = run_slot;
}

void open_lane(ThreadVars* thread, uint32_t number, const TmSlot* decoder_slot) {
    if (!is_lane_wanted()) return;
    const struct idslb_welcome* welcome = idslb_appliance(appliance);
    struct flow_worker* worker = SC_ATOMIC_GET(decoder_slot->slot_next->slot_data);
    struct lane* lane = SCCalloc(1, sizeof *lane);
    if (lane == NULL) FatalError("out of memory");
    lane->bar = find_bar(worker);
    lane->verifies = (welcome->flags & IDSLB_VERIFY_LANE) != 0;
    lane->counters = &welcome->shared->lanes[welcome->seats[number]];
    if (lane->bar == IDSLB_HOLD_NONE && !outputs_need_every_packet())
        lane->short_path = open_short_path(lane, thread, worker, SC_ATOMIC_GET(decoder_slot->slot_data));
    inspection.lane = lane;
    inspection.short_path = lane->short_path;
}

void close_lane(void) {
    if (inspection.lane == NULL) return;
    close_short_path(inspection.short_path);
    free_analysis(inspection.lane->analysis);
    SCFree(inspection.lane);
    inspection.lane = NULL;
    inspection.short_path = NULL;
}
