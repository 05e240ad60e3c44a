#pragma once

#include "packet/checksum.hpp"
#include "packet/parsed_packet.hpp"

namespace idslb {

// Sets ECN's "congestion experienced" (RFC 3168). False if the sender has not offered to take that. A
// packet in a tunnel is left alone, because the outer checksums cover its header.
inline bool mark_congestion(std::span<uint8_t> frame, const ParsedPacket& packet) {
    if (packet.key.depth() != 0 || packet.has(ParsedPacket::fragmented) || packet.has(ParsedPacket::related))
        return false;
    const std::span<uint8_t> ip = frame.subspan(packet.ip_offset);
    const uint8_t field = packet.key.is_ipv6() ? 0x30 : 0x03;
    if ((ip[1] & field) == 0) return false;
    const uint8_t added = field & ~ip[1];
    ip[1] |= field;
    if (packet.key.is_ipv6() || added == 0) return true;
    // By the difference (RFC 1624), so that a checksum which was wrong stays wrong.
    const uint16_t sum = internet_checksum({}, static_cast<uint16_t>(~be16(ip, 10)) + added);
    ip[10] = static_cast<uint8_t>(sum >> 8);
    ip[11] = static_cast<uint8_t>(sum);
    return true;
}

}  // namespace idslb
