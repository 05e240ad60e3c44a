/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Suricata adds up a packet 16 bits at a time, which is a large part of what bulk traffic costs it. */
#include "internals/lane/lane.h"

typedef uint64_t wide_words __attribute__((vector_size(32)));

#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
static uint64_t
add_words(const uint8_t* data, uint32_t size) {
    wide_words low = {0};
    wide_words high = {0};
    for (; size >= sizeof low; size -= sizeof low, data += sizeof low) {
        wide_words words;
        memcpy(&words, data, sizeof words);
        low += words & UINT32_MAX;
        high += words >> 32;
    }
    low += high;
    uint64_t sum = low[0] + low[1] + low[2] + low[3];
    for (; size >= 4; size -= 4, data += 4) {
        uint32_t word;
        memcpy(&word, data, sizeof word);
        sum += word;
    }
    for (uint32_t at = 0; at < size; ++at) sum += htons((uint16_t)(data[at] << (at % 2 == 0 ? 8 : 0)));
    return sum;
}

uint64_t add_up(const uint8_t* data, uint32_t size) {
    return add_words(data, size);
}

bool has_good_checksum(const Packet* packet) {
    const uint8_t* header =
        PacketIsTCP(packet) ? (const uint8_t*)PacketGetTCP(packet) : (const uint8_t*)PacketGetUDP(packet);
    const uint16_t size = (uint16_t)(packet->payload + packet->payload_len - header);
    uint64_t sum = add_up(header, size) + htons(packet->proto) + htons(size);
    for (unsigned word = 0; word < 4; ++word)
        sum += (uint64_t)packet->src.addr_data32[word] + packet->dst.addr_data32[word];
    return sum % UINT16_MAX == 0;
}

/* i40e calls a checksum good that it has not looked at, as under headers that it does not parse. */
bool was_verified_by_port(const struct idslb_descriptor* descriptor, const void* ip_header) {
    if ((descriptor->flags & (IDSLB_CHECKSUM_GOOD | IDSLB_UNWRAPPED)) != IDSLB_CHECKSUM_GOOD) return false;
    const uint8_t* frame = descriptor->data;
    const ptrdiff_t offset = (const uint8_t*)ip_header - frame;
    return offset == ETHERNET_HEADER_LEN ||
           (offset == ETHERNET_HEADER_LEN + 4 && (frame[12] << 8 | frame[13]) == ETHERNET_TYPE_VLAN);
}

/* Only where the NIC cannot have meant another header, or another destination: it may know tunnels over
 * UDP that Suricata does not. */
static bool was_verified(const Packet* packet) {
    if (packet->root != NULL || !PacketIsTCP(packet)) return false;
    if (PacketIsIPv4(packet)) {
        const IPV4Hdr* header = PacketGetIPv4(packet);
        return IPV4_GET_RAW_HLEN(header) == IPV4_HEADER_LEN &&
               was_verified_by_port(inspection.descriptor, header);
    }
    const IPV6Hdr* header = PacketGetIPv6(packet);
    return IPV6_GET_RAW_NH(header) == IPPROTO_TCP && was_verified_by_port(inspection.descriptor, header);
}

void precompute_checksum(Packet* packet) {
    /* A zero is no checksum to Suricata, even if the datagram adds up with it. */
    if (PacketIsUDP(packet) && PacketGetUDP(packet)->uh_sum == 0) return;
    if (!was_verified(packet) && !has_good_checksum(packet)) return;
    packet->l4.csum = 0;
    packet->l4.csum_set = true;
}
