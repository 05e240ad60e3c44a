#pragma once

#include "packet/bytes.hpp"
#include "packet/parsed_packet.hpp"

namespace idslb {

inline constexpr size_t max_rejection = 256;

// Writes the reset or ICMP error that tells a dropped packet's sender, or its receiver, as if from
// the other end. Returns its length, or 0 for a packet that must not or cannot be answered: a reset,
// an error, a fragment, a multicast, or one under anything but VLAN tags.
size_t write_rejection(Bytes frame, const ParsedPacket& packet, bool to_sender,
                       std::span<uint8_t, max_rejection> out);

}  // namespace idslb
