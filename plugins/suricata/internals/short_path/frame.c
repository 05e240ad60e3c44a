/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Accepts a part of what the OISF's decode-ethernet.c, decode-vlan.c, decode-ipv4.c, decode-ipv6.c,
 * decode-tcp.c and decode-udp.c accept without an event. */
#include "internals/short_path/frame.h"

#include <net/ethernet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "internals/short_path/require.h"

#define ETHERTYPE_SERVICE_VLAN 0x88a8
#define IPV4_SIZE 20
#define IPV6_SIZE 40
#define TCP_SIZE 20
#define UDP_SIZE 8
#define TIMESTAMP_SIZE 12
#define TIMESTAMP_START 0x0101080a /* two NOPs, and then the option's kind and length */

static bool read_tcp(int size, struct plain_frame* frame) {
    const uint8_t* header = frame->transport;
    if (size < TCP_SIZE) return false;
    const int header_size = (header[12] >> 4) * 4;
    const bool has_timestamp = size >= TCP_SIZE + TIMESTAMP_SIZE &&
                               header_size == TCP_SIZE + TIMESTAMP_SIZE &&
                               read_32_bits(header + TCP_SIZE) == TIMESTAMP_START;
    REQUIRE(header_size == TCP_SIZE || has_timestamp);
    REQUIRE((header[13] & ~TH_PUSH) == TH_ACK);
    frame->timestamp = has_timestamp ? read_32_bits(header + TCP_SIZE + 4) : 0;
    frame->payload = header + header_size;
    frame->payload_length = (uint16_t)(size - header_size);
    return true;
}

static bool read_udp(int size, struct plain_frame* frame) {
    if (size < UDP_SIZE) return false;
    REQUIRE(read_16_bits(frame->transport + 4) == size);
    frame->payload = frame->transport + UDP_SIZE;
    frame->payload_length = (uint16_t)(size - UDP_SIZE);
    return true;
}

static bool read_transport(int size, const uint8_t* end, struct plain_frame* frame) {
    REQUIRE(size <= end - frame->transport);
    if (frame->protocol != IPPROTO_TCP && frame->protocol != IPPROTO_UDP) return false;
    if (!(frame->protocol == IPPROTO_TCP ? read_tcp(size, frame) : read_udp(size, frame))) return false;
    frame->source_port = read_16_bits(frame->transport);
    frame->destination_port = read_16_bits(frame->transport + 2);
    return true;
}

static bool read_ipv4(const uint8_t* header, const uint8_t* end, struct plain_frame* frame) {
    const uint16_t fragment_bits = 0x3fff;
    REQUIRE(header[0] == 0x45);
    REQUIRE((read_16_bits(header + 6) & fragment_bits) == 0);
    frame->ttl = header[8];
    frame->protocol = header[9];
    frame->addresses = header + 12;
    frame->transport = header + IPV4_SIZE;
    return read_transport(read_16_bits(header + 2) - IPV4_SIZE, end, frame);
}

static bool read_ipv6(const uint8_t* header, const uint8_t* end, struct plain_frame* frame) {
    if (end - header < IPV6_SIZE) return false;
    REQUIRE(header[0] >> 4 == 6);
    frame->is_ipv6 = true;
    frame->protocol = header[6];
    frame->ttl = header[7];
    frame->addresses = header + 8;
    frame->transport = header + IPV6_SIZE;
    return read_transport(read_16_bits(header + 4), end, frame);
}

bool read_plain_frame(const uint8_t* data, uint32_t length, struct plain_frame* frame) {
    /* The shortest datagram is also long enough for both tags and an IPv4 header. */
    if (length < ETHER_HDR_LEN + IPV4_SIZE + UDP_SIZE) return false;
    *frame = (struct plain_frame){.network = data + ETHER_HDR_LEN};
    uint16_t type = read_16_bits(frame->network - 2);
    while ((type == ETHERTYPE_VLAN || type == ETHERTYPE_SERVICE_VLAN) &&
           frame->tag_count < PLAIN_FRAME_MAX_TAGS) {
        frame->vlans[frame->tag_count++] = read_16_bits(frame->network) & 0x0fff;
        type = read_16_bits(frame->network + 2);
        frame->network += 4;
    }
    if (type == ETHERTYPE_IPV6) return read_ipv6(frame->network, data + length, frame);
    REQUIRE(type == ETHERTYPE_IP);
    return read_ipv4(frame->network, data + length, frame);
}
