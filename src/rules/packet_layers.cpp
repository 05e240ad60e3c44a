#include "rules/packet_layers.hpp"

#include <algorithm>

namespace idslb {

PacketLayers::PacketLayers(const Parser& parser, Bytes frame, const ParsedPacket& packet,
                           std::span<const Prefix> trusted_tunnels) {
    ParsedPacket layer;
    for (uint8_t depth = 0; depth <= packet.key.depth(); ++depth) {
        parser.parse_outer(frame, packet.key.link(), depth, layer);
        if (layer.key.depth() != depth) break;
        layers_.emplace_back(frame, layer);
    }
    if (packet.has(ParsedPacket::fragmented) && !packet.has(ParsedPacket::related)) {
        const auto fragments = std::span(layer.details.fragments).first(layer.details.fragment_count);
        hides_a_layer_ =
            size() < packet.key.depth() &&
            std::ranges::all_of(fragments, [](const Fragment& each) { return each.offset == 0; });
        layers_.emplace_back(packet.name());  // with the ports that only the first fragment shows
    }

    const auto is_trusted = [&](unsigned end) {
        const Prefix address = Prefix::host((*this)[trusted_layers_ - 1].name(), end);
        return std::ranges::any_of(trusted_tunnels,
                                   [&](const Prefix& prefix) { return prefix.contains(address); });
    };
    while (trusted_layers_ < size() && is_trusted(0) && is_trusted(1)) ++trusted_layers_;
}

}  // namespace idslb
