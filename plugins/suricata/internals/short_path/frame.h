/* SPDX-License-Identifier: GPL-2.0-only
 *
 * Reads the frames in which Suricata's decoder would find nothing to report. This needs no Suricata. */
#ifndef IDSLB_FRAME_H
#define IDSLB_FRAME_H

#include <stdbool.h>
#include <stdint.h>

#define PLAIN_FRAME_MAX_TAGS 2

struct plain_frame {
    const uint8_t* network;
    const uint8_t* addresses; /* the source, and then the destination */
    const uint8_t* transport;
    const uint8_t* payload;
    uint32_t timestamp; /* of TCP, or 0 */
    uint16_t payload_length;
    uint16_t source_port;
    uint16_t destination_port;
    uint16_t vlans[PLAIN_FRAME_MAX_TAGS];
    uint8_t tag_count;
    uint8_t protocol;
    uint8_t ttl;
    bool is_ipv6;
};

/* Checksums are left to the caller. */
bool read_plain_frame(const uint8_t* data, uint32_t length, struct plain_frame* frame);

static inline uint16_t read_16_bits(const uint8_t* data) {
    return (uint16_t)(data[0] << 8 | data[1]);
}

static inline uint32_t read_32_bits(const uint8_t* data) {
    uint32_t word;
    __builtin_memcpy(&word, data, sizeof word);
    return __builtin_bswap32(word);
}

#endif
