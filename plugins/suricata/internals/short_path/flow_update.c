/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Restates what the OISF's decoders count, and FlowHandlePacketUpdate() of their flow.c. */
#include "internals/short_path/short_path.h"

#include "counters.h"
#include "flow-storage.h"
#include "suricata.h"
#include "util-macset.h"

static bool has_address(const FlowAddress* own, const struct plain_frame* frame, size_t which) {
    if (frame->is_ipv6) return memcmp(own, frame->addresses + 16 * which, 16) == 0;
    return memcmp(own, frame->addresses + 4 * which, 4) == 0;
}

static bool took_same_way(const Flow* flow, const struct plain_frame* frame, const LiveDevice* link) {
    const unsigned other_tags =
        (flow->vlan_id[0] ^ frame->vlans[0]) | (flow->vlan_id[1] ^ frame->vlans[1]) | flow->vlan_id[2];
    return flow->livedev == link && (other_tags & g_vlan_mask) == 0 &&
           (flow->recursion_level & g_recurlvl_mask) == 0;
}

/* The first end is the one whose packet made the flow. */
enum sender find_sender(const Flow* flow, const struct plain_frame* frame, const LiveDevice* link) {
    if (flow->proto != frame->protocol || FLOW_IS_IPV6(flow) != frame->is_ipv6) return STRANGER;
    if (!took_same_way(flow, frame, link)) return STRANGER;
    if (flow->sp == frame->source_port && flow->dp == frame->destination_port &&
        has_address(&flow->src, frame, 0) && has_address(&flow->dst, frame, 1))
        return FIRST_END;
    if (flow->dp == frame->source_port && flow->sp == frame->destination_port &&
        has_address(&flow->dst, frame, 0) && has_address(&flow->src, frame, 1))
        return SECOND_END;
    return STRANGER;
}

static void widen_ttl_range(uint8_t* least, uint8_t* most, uint8_t ttl) {
    *least = *least == 0 ? ttl : MIN(*least, ttl);
    *most = MAX(*most, ttl);
}

static void note_macs(const struct step* step) {
    MacSet* macs = FlowGetStorageById(step->flow, MacSetGetFlowStorageID());
    if (macs == NULL) return;
    const EthernetHdr* header = (const EthernetHdr*)step->descriptor->data;
    const DecodeThreadVars* decoder = step->path->worker->decoder;
    const uint16_t sources = decoder->counter_max_mac_addrs_src;
    const uint16_t destinations = decoder->counter_max_mac_addrs_dst;
    if (step->to_server) {
        MacSetAddWithCtr(macs, header->eth_src, header->eth_dst, step->path->thread, sources, destinations);
    } else {
        MacSetAddWithCtr(macs, header->eth_dst, header->eth_src, step->path->thread, destinations, sources);
    }
}

void update_flow_record(const struct step* step) {
    Flow* flow = step->flow;
    if (SCTIME_CMP_GT(step->time, flow->lastts)) flow->lastts = step->time;
    if (step->to_server) {
        flow->todstpktcnt += 1;
        flow->todstbytecnt += step->descriptor->length;
        widen_ttl_range(&flow->min_ttl_toserver, &flow->max_ttl_toserver, step->frame->ttl);
    } else {
        flow->tosrcpktcnt += 1;
        flow->tosrcbytecnt += step->descriptor->length;
        widen_ttl_range(&flow->min_ttl_toclient, &flow->max_ttl_toclient, step->frame->ttl);
    }
    if (step->path->notes_macs && !step->is_on_copies) note_macs(step);
}

static void add_to(StatsLocalCounter* counter, uint32_t amount) {
    counter->value += amount;
    counter->updates += 1;
}

void count_decoded(const struct step* step) {
    StatsLocalCounter* counters = step->path->thread->perf_private_ctx.head;
    const DecodeThreadVars* decoder = step->path->decoder;
    const struct plain_frame* frame = step->frame;
    const uint32_t length = step->descriptor->length;
    add_to(&counters[decoder->counter_pkts], 1);
    add_to(&counters[decoder->counter_bytes], length);
    add_to(&counters[decoder->counter_avg_pkt_size], length);
    StatsLocalCounter* largest = &counters[decoder->counter_max_pkt_size];
    largest->value = MAX(largest->value, (int64_t)length);
    add_to(&counters[decoder->counter_eth], 1);
    if (frame->tag_count >= 1) add_to(&counters[decoder->counter_vlan], 1);
    if (frame->tag_count >= 2) add_to(&counters[decoder->counter_vlan_qinq], 1);
    add_to(&counters[frame->is_ipv6 ? decoder->counter_ipv6 : decoder->counter_ipv4], 1);
    add_to(&counters[frame->protocol == IPPROTO_TCP ? decoder->counter_tcp : decoder->counter_udp], 1);
}
