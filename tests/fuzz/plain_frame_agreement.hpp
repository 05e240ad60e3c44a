// Holds the plugin's reader of plain frames to the appliance's parser.
#pragma once

#include "packet/parser.hpp"

extern "C" {
#include "internals/short_path/frame.h"
}

namespace idslb {

inline bool agrees_with_parser(const plain_frame& plain, Bytes frame) {
    if (plain.payload + plain.payload_length > frame.data() + frame.size()) return false;
    static const Parser parser({}, 1, true);
    ParsedPacket parsed{};
    parser.parse(frame, 0, parsed);
    // The parser looks into tunnels over UDP, which the short path tells by their ports.
    if (plain.protocol == 17 && parsed.traits != 0) return true;
    if ((parsed.traits & ~ParsedPacket::detailed) != 0) return false;
    return plain.network == &frame[parsed.ip_offset] && plain.transport == &frame[parsed.transport_offset] &&
           plain.payload == frame.data() + parsed.payload_offset &&
           plain.payload_length == parsed.payload_length;
}

}  // namespace idslb
