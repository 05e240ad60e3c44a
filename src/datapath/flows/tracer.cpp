#include "datapath/flows/tracer.hpp"

#include "rules/packet_layers.hpp"

namespace idslb {

void Tracer::start(const Filter& filter, std::vector<TracedPacket>& room) {
    packets_.swap(room);
    filter_ = &filter;
}

void Tracer::stop(std::vector<TracedPacket>& found) {
    packets_.swap(found);
    filter_ = nullptr;
}

// As in a [[rule]] that blocks, the filter sees each tunnel layer, in both directions.
bool Tracer::wants(const Packet& packet, const Parser& parser) const {
    if (!is_on()) return false;
    const PacketLayers layers(parser, frame_of(packet.mbuf), packet.parsed, {});
    for (size_t layer = 0; layer < layers.size(); ++layer) {
        if (filter_->matches(layers[layer])) return true;
    }
    return false;
}

TracedPacket& Tracer::add(const Packet& packet) {
    const ParsedPacket& parsed = packet.parsed;
    packets_.push_back(
        {packet.time, parsed.name(), packet.length, packet.port, parsed.direction, parsed.tcp_flags});
    if (packets_.size() == packets_.capacity()) filter_ = nullptr;
    return packets_.back();
}

TracedPacket* Tracer::end_flight(const rte_mbuf* mbuf) {
    const auto found = std::ranges::find(packets_, mbuf, &TracedPacket::in_flight);
    if (found == packets_.end()) return nullptr;
    found->in_flight = nullptr;
    return &*found;
}

}  // namespace idslb
