/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Keeps Suricata's flows and the appliance's entries in step. Suricata's own bypass callback will
 * not do: it comes before the verdict, and never for a flow in a tunnel. */

#include "internals/pick_up/turns.h"

#include "action-globals.h"
#include "flow-callbacks.h"
#include "flow-hash.h"
#include "flow-private.h"
#include "flow-timeout.h"
#include "flow-util.h"
#include "packet.h"
#include "stream-tcp.h"
#include "suricata.h"

/* A plain ./configure has only the second. Suricata then never asks whether the flow is still active. */
#ifdef CAPTURE_OFFLOAD
#define BYPASSED_STATE FLOW_STATE_CAPTURE_BYPASSED
#else
#define BYPASSED_STATE FLOW_STATE_LOCAL_BYPASSED
#endif

SC_ATOMIC_EXTERN(unsigned int, flow_flags);

static bool is_dropped(const Flow* flow) {
    return EngineModeIsIPS() && (flow->flags & FLOW_ACTION_DROP) != 0;
}

/* Inner packets come first. A flow that carries others must never be bypassed. */
static bool is_the_appliances_flow(const Packet* packet) {
    inspection.deepest = MAX(inspection.deepest, packet->recursion_level);
    return packet->flow != NULL && (PacketIsTCP(packet) || PacketIsUDP(packet)) &&
           packet->recursion_level == inspection.descriptor->depth &&
           packet->recursion_level == inspection.deepest && !PacketIsTunnelRoot(packet);
}

void note_flow_state(const Packet* packet) {
    if (!is_the_appliances_flow(packet)) return;
    Flow* flow = packet->flow;
    if (inspection.descriptor->flow == IDSLB_NO_FLOW) {
        /* The appliance leaves the flow here, but must know that only a new start can free it. */
        if (is_dropped(flow)) inspection.verdict.flags |= IDSLB_BLOCK_FLOW;
        return;
    }
    const bool shunts = (inspection.descriptor->flags & IDSLB_SHUNT) != 0 &&
                        !(EngineModeIsIPS() && PacketCheckAction(packet, ACTION_DROP));
    if (is_dropped(flow)) {
        inspection.verdict.flags |= IDSLB_BLOCK_FLOW;
    } else if (FlowIsBypassed(flow)) {
        inspection.verdict.flags |= IDSLB_BYPASS_FLOW;
        FlowUpdateState(flow, BYPASSED_STATE);
    } else if (shunts) {
        inspection.verdict.flags |= IDSLB_BYPASS_FLOW;
        inspection.shunted = flow;
    } else {
        return;
    }
    inspection.claimed = flow;
    inspection.claimed_length = GET_PKT_LEN(packet);
    inspection.claimed_to_server = PKT_IS_TOSERVER(packet);
}

/* No parser has seen the packet yet, and those of a flow that Suricata bypasses get no further than this. */
static void after_flow_lookup(ThreadVars* thread, Flow* flow, Packet* packet, void* unused) {
    (void)thread;
    (void)unused;
    if (inspection.descriptor == NULL) return;
    if (PacketIsUDP(packet)) turn_round_if_answer(packet);
    if (FlowIsBypassed(flow)) note_flow_state(packet);
}

/* As at a timeout: what Suricata holds but has not inspected or logged, it does now. */
static bool flush_stream(ThreadVars* thread, TmSlot* flow_worker, Flow* flow) {
    for (int direction = 0; direction < 2; ++direction) {
        FLOWLOCK_WRLOCK(flow);
        Packet* packet = flow->proto == IPPROTO_TCP && FlowNeedsReassembly(flow)
                             ? FlowPseudoPacketGet(direction, flow, flow->protoctx)
                             : NULL;
        FLOWLOCK_UNLOCK(flow);
        if (packet == NULL) break;
        PKT_SET_SRC(packet, PKT_SRC_FFR);
        if (direction == 1) packet->flowflags |= FLOW_PKT_LAST_PSEUDO;
        if (TmThreadsSlotProcessPkt(thread, flow_worker, packet) != TM_ECODE_OK) return false;
    }
    return true;
}

/* The flow has just had a packet, so no other thread will end it meanwhile. */
bool finish_shunt(ThreadVars* thread, TmSlot* flow_worker) {
    Flow* flow = inspection.shunted;
    if (!flush_stream(thread, flow_worker, flow)) return false;
    FLOWLOCK_WRLOCK(flow);
    if (is_dropped(flow)) {
        inspection.verdict = (struct idslb_verdict){.sequence = inspection.verdict.sequence,
                                                    .action = IDSLB_DROP,
                                                    .flags = IDSLB_BLOCK_FLOW,
                                                    .reason = IDSLB_REASON_FLOW};
    } else {
        FlowUpdateState(flow, BYPASSED_STATE);
        FlowCleanupAppLayer(flow);
        if (flow->proto == IPPROTO_TCP) StreamTcpSessionCleanup(flow->protoctx);
    }
    FLOWLOCK_UNLOCK(flow);
    name_signatures(&inspection.verdict);
    inspection.shunted = NULL;
    return true;
}

bool belongs_to(const Packet* packet, const Flow* flow) {
    if (flow->flow_hash != packet->flow_hash || flow->proto != packet->proto ||
        PacketIsIPv4(packet) != FLOW_IS_IPV4(flow))
        return false;
    unsigned other_path = ((flow->recursion_level ^ packet->recursion_level) & g_recurlvl_mask) |
                          (flow->livedev != packet->livedev);
    for (unsigned tag = 0; tag < VLAN_MAX_LAYERS; ++tag)
        other_path |= (flow->vlan_id[tag] ^ packet->vlan_id[tag]) & g_vlan_mask;
    return other_path == 0 && ((flow->sp == packet->sp && flow->dp == packet->dp &&
                                CMP_ADDR(&flow->src, &packet->src) && CMP_ADDR(&flow->dst, &packet->dst)) ||
                               (flow->sp == packet->dp && flow->dp == packet->sp &&
                                CMP_ADDR(&flow->src, &packet->dst) && CMP_ADDR(&flow->dst, &packet->src)));
}

static bool repeats_first_syn(const Packet* packet, const Flow* flow) {
    const TcpSession* session = flow->protoctx;
    return session != NULL && session->state == TCP_SYN_SENT &&
           session->client.isn == TCP_GET_RAW_SEQ(PacketGetTCP(packet));
}

/* A bypassed or dropped flow tracks no state, so a new connection would inherit its verdict. And a
 * connection that is picked up again has moved on from what its flow knows. */
static bool must_end(Packet* packet, Flow* flow) {
    const bool opens = (inspection.descriptor->flags & IDSLB_OPENS) != 0;
    if (opens && (inspection.descriptor->flags & IDSLB_PICK_UP) != 0) return true;
    if (is_picked_up(packet))
        return !is_dropped(flow) && !FlowIsBypassed(flow) && should_start_over(packet, flow);
    if (!opens) return false;
    const uint8_t flags = PacketIsTCP(packet) ? PacketGetTCP(packet)->th_flags : 0;
    if (is_dropped(flow)) return (flags & (TH_SYN | TH_ACK)) == TH_SYN && !repeats_first_syn(packet, flow);
    return FlowIsBypassed(flow) && ((flags & TH_SYN) != 0 || PacketIsUDP(packet));
}

/* Once the flow has timed out, the lookup for this packet logs it and makes a new one. */
static void end_flow(FlowBucket* row, Flow* flow, const Packet* packet) {
    unsettle_flow(flow);
    flow->timeout_policy = 0;
    if (SCTIME_CMP_GT(flow->lastts, packet->ts)) flow->lastts = packet->ts;
    if ((SC_ATOMIC_GET(flow_flags) & FLOW_EMERGENCY) != 0)
        flow->lastts.secs -= 3600; /* the policy is ignored then */
    SC_ATOMIC_SET(row->next_ts, 0);
}

void end_earlier_flow(Packet* packet) {
    if ((packet->flags & PKT_WANTS_FLOW) == 0 || packet->recursion_level != inspection.descriptor->depth)
        return;

    FlowBucket* row = &flow_hash[packet->flow_hash % flow_config.hash_size];
    FBLOCK_LOCK(row);
    for (Flow* flow = row->head; flow != NULL; flow = flow->next) {
        if (!belongs_to(packet, flow)) continue;
        FLOWLOCK_WRLOCK(flow);
        if (must_end(packet, flow)) end_flow(row, flow, packet);
        FLOWLOCK_UNLOCK(flow);
    }
    FBLOCK_UNLOCK(row);
}

/* The appliance frees the flows that it tracks. This is for the others, such as pings and tunnels. A hash
 * that is alike by chance costs nothing, because the flow that follows is inspected too. */
void end_allowed_flow(Packet* packet) {
    const bool is_tracked = inspection.descriptor->flow != IDSLB_NO_FLOW && PacketIsUDP(packet) &&
                            packet->recursion_level == inspection.descriptor->depth;
    if ((packet->flags & PKT_WANTS_FLOW) == 0 || PacketIsTCP(packet) || is_tracked) return;

    FlowBucket* row = &flow_hash[packet->flow_hash % flow_config.hash_size];
    FBLOCK_LOCK(row);
    for (Flow* flow = row->head; flow != NULL; flow = flow->next) {
        if (flow->flow_hash != packet->flow_hash || flow->proto != packet->proto) continue;
        FLOWLOCK_WRLOCK(flow);
        if (is_drop_allowed(flow, packet)) end_flow(row, flow, packet);
        FLOWLOCK_UNLOCK(flow);
    }
    FBLOCK_UNLOCK(row);
}

void register_bypass_hooks(void) {
    if (!SCFlowRegisterUpdateCallback(after_flow_lookup, NULL)) FatalError("cannot register the flow hook");
    register_totals_hook();
}
