#include "record/packet_test.hpp"

#include "rules/packet_layers.hpp"

namespace idslb {

PacketTest::PacketTest(const ConfigString& filter, Reach reach, const TunnelSettings& tunnels)
    : reach_(reach), parser_(tunnels, 0, true) {
    if (filter) filter_.emplace(filter, reach == Reach::as_tcpdump);
}

bool PacketTest::matches(Bytes frame) const {
    if (!filter_) return true;
    if (reach_ == Reach::as_tcpdump) return filter_->matches(frame);
    ParsedPacket packet;
    parser_.parse(frame, 0, packet);
    const PacketLayers layers(parser_, frame, packet, {});
    for (size_t layer = 0; layer < layers.size(); ++layer) {
        if (filter_->matches(layers[layer])) return true;
    }
    return false;
}

}  // namespace idslb
