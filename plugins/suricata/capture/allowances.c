/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Looks a signature and a packet up in the appliance's allowances. */
#include "capture/plugin.h"

#include "idslb/allowances.h"

#define ADDRESSES_OF_ETHERNET 12
#define TRANSPORT_HEADER 20

/* What the appliance's FilterInput makes of a tracked flow, so that both come to the same answer. */
struct outline {
    uint8_t bytes[ADDRESSES_OF_ETHERNET + 4 * VLAN_MAX_LAYERS + 2 + IPV6_HEADER_LEN + TRANSPORT_HEADER];
    uint32_t size;
};

static void add_bytes(struct outline* outline, const void* bytes, uint32_t size) {
    memcpy(outline->bytes + outline->size, bytes, size);
    outline->size += size;
}

static void add_word(struct outline* outline, uint16_t word) {
    const uint16_t wire = htons(word);
    add_bytes(outline, &wire, sizeof wire);
}

static void add_tags(struct outline* outline, const Packet* packet) {
    for (unsigned layer = 0; layer < VLAN_MAX_LAYERS; ++layer) {
        if (packet->vlan_id[layer] == 0) continue;
        add_word(outline, ETHERNET_TYPE_8021Q);
        add_word(outline, packet->vlan_id[layer]);
    }
}

static struct outline outline_of(const Packet* packet, bool is_reply, bool with_tags) {
    struct outline outline = {.size = ADDRESSES_OF_ETHERNET};
    if (with_tags && packet->recursion_level == 0) add_tags(&outline, packet);
    const bool is_ipv6 = PacketIsIPv6(packet);
    add_word(&outline, is_ipv6 ? ETHERNET_TYPE_IPV6 : ETHERNET_TYPE_IP);
    if (is_ipv6) {
        add_bytes(&outline, (const uint8_t[8]){[0] = 0x60, [6] = packet->proto}, 8);
    } else {
        add_bytes(&outline, (const uint8_t[12]){[0] = 0x45, [9] = packet->proto}, 12);
    }
    add_bytes(&outline, (is_reply ? &packet->dst : &packet->src)->addr_data8, is_ipv6 ? 16 : 4);
    add_bytes(&outline, (is_reply ? &packet->src : &packet->dst)->addr_data8, is_ipv6 ? 16 : 4);
    /* Suricata keeps ICMP's type and code in the place of the ports. */
    const bool has_ports = PacketIsTCP(packet) || PacketIsUDP(packet) || PacketIsSCTP(packet);
    add_word(&outline, !has_ports ? 0 : is_reply ? packet->dp : packet->sp);
    add_word(&outline, !has_ports ? 0 : is_reply ? packet->sp : packet->dp);
    outline.size += TRANSPORT_HEADER - 4;
    return outline;
}

static bool passes_filter(const struct idslb_allowance* allowance, const uint8_t* frame, uint32_t size) {
    _Static_assert(sizeof(struct bpf_insn) == sizeof(struct idslb_instruction), "they are one type");
    return bpf_filter((const struct bpf_insn*)allowance->filter, frame, size, size) != 0;
}

static bool covers(const struct idslb_allowance* allowance, const Packet* packet) {
    if (!PacketIsIPv4(packet) && !PacketIsIPv6(packet))
        return passes_filter(allowance, GET_PKT_DATA(packet), GET_PKT_LEN(packet));
    for (int is_reply = 0; is_reply < 2; ++is_reply) {
        const struct outline outline = outline_of(packet, is_reply, allowance->names_vlans != 0);
        if (passes_filter(allowance, outline.bytes, outline.size)) return true;
    }
    return false;
}

static bool is_current(const struct idslb_allowances* shared, uint32_t version) {
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return __atomic_load_n(&shared->version, __ATOMIC_RELAXED) == version;
}

/* The answer holds only if `version` is still current afterwards. */
static bool is_in_list(const struct idslb_allowances* shared, uint32_t version, uint32_t sid,
                       const Packet* packet) {
    const struct idslb_allowance_list* list = &shared->lists[version % 2];
    const uint32_t count = __atomic_load_n(&list->count, __ATOMIC_RELAXED);
    for (uint32_t i = 0; i < MIN(count, IDSLB_MAX_ALLOWANCES); ++i) {
        if (__atomic_load_n(&list->entries[i].sid, __ATOMIC_RELAXED) != sid) continue;
        const struct idslb_allowance copy = list->entries[i];
        /* A filter that is half written could jump anywhere. */
        if (!is_current(shared, version)) return false;
        if (covers(&copy, packet)) return true;
    }
    return false;
}

bool is_allowed(uint32_t sid, const Packet* packet) {
    const struct idslb_allowances* shared = idslb_appliance(appliance)->shared->allowances;
    for (;;) {
        const uint32_t version = __atomic_load_n(&shared->version, __ATOMIC_ACQUIRE);
        const bool is_listed = is_in_list(shared, version, sid, packet);
        if (is_current(shared, version)) return is_listed;
    }
}

bool has_allowances(void) {
    const struct idslb_allowances* shared = idslb_appliance(appliance)->shared->allowances;
    const uint32_t version = __atomic_load_n(&shared->version, __ATOMIC_ACQUIRE);
    return __atomic_load_n(&shared->lists[version % 2].count, __ATOMIC_RELAXED) != 0;
}
