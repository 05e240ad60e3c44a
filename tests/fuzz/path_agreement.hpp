// Holds the parser's short paths to its long one.
#pragma once

#include <tuple>

#include "packet/parser.hpp"

namespace idslb {

// It also checks that what they point to lies within the frame.
inline bool both_paths_agree(const Parser& parser, Bytes frame) {
    ParsedPacket quick{};
    ParsedPacket slow{};
    parser.parse(frame, 0, quick);
    parser.parse_layers(frame, 0, slow, false);
    const auto fields = [](const ParsedPacket& each) {
        return std::tuple(each.key, each.name().ipv6, each.traits | ParsedPacket::detailed, each.direction,
                          each.address_fold, each.ip_offset, each.transport_offset, each.payload_offset,
                          each.payload_length, each.tcp_flags);
    };
    const auto tunnel = [](const ParsedPacket::Details& each) {
        return std::tuple(each.layers, each.outer_fold, each.left_on, each.wire_frame, each.wire_ip,
                          each.inner.offset, each.inner.length, each.inner.type, each.inner.depth);
    };
    return fields(quick) == fields(slow) &&
           (!quick.has(ParsedPacket::detailed) || tunnel(quick.details) == tunnel(slow.details)) &&
           size_t{slow.payload_offset} + slow.payload_length <= frame.size() &&
           size_t{slow.details.inner.offset} + slow.details.inner.length <= frame.size();
}

}  // namespace idslb
