#include "packet/strip.hpp"

#include "packet/layer_walk.hpp"

namespace idslb {

Bytes stripped(const Parser& parser, Bytes frame, Strip strip, std::vector<uint8_t>& buffer) {
    if (strip == Strip() || frame.size() > UINT16_MAX) return frame;
    ParsedPacket packet;
    LayerWalk walk(parser, frame, 0, packet, false);
    if (!strip.tunnels) walk.stop_at(0);
    walk.run();
    const LayerWalk::Starts& starts = walk.starts();
    const InnerPacket& kept = strip.tags ? starts.network : starts.tunnelled;
    if (packet.is_malformed() || kept.length == 0) return frame;

    const Bytes content = frame.subspan(kept.offset, kept.length);
    if (kept.type == ETH_P_TEB) return content;
    const Bytes addresses = frame.subspan(starts.addresses, size_t{2} * ETH_ALEN);
    if (kept.offset == starts.addresses + ETH_HLEN) return {addresses.begin(), content.end()};
    buffer.assign(addresses.begin(), addresses.end());
    buffer.resize(ETH_HLEN);
    put_be16(buffer, addresses.size(), kept.type);
    buffer.insert(buffer.end(), content.begin(), content.end());
    return buffer;
}

}  // namespace idslb
