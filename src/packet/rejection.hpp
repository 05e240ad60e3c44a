#pragma once

#include "packet/bytes.hpp"
#include "packet/parsed_packet.hpp"

namespace idslb {

inline constexpr size_t max_rejection = 256;

// Writes the reset or ICMP error that tells a dropped packet's sender, or its receiver, as if from
// the other end. Returns its length, or 0 for a packet that must not or cannot be answered: a reset,
// an error, a fragment, a multicast, or one under anything but VLAN tags. `was_delivered` is for a
// sensor that only listens, and so could not drop it.
size_t write_rejection(Bytes frame, const ParsedPacket& packet, bool to_sender,
                       std::span<uint8_t, max_rejection> out, bool was_delivered = false);

// Writes a TCP keep-alive for a segment's receiver, as if from its sender. A host that has the connection
// answers with an ACK. It carries none of the payload, and the same packets get none as above.
size_t write_probe(Bytes frame, const ParsedPacket& packet, std::span<uint8_t, max_rejection> out);

}  // namespace idslb
