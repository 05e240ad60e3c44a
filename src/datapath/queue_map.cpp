#include "datapath/queue_map.hpp"

namespace idslb {
namespace {

std::vector<PortTraits> traits_of(const std::vector<std::unique_ptr<Port>>& ports) {
    std::vector<PortTraits> traits(ports.size());
    std::ranges::transform(ports, traits.begin(), &Port::traits);
    return traits;
}

template <typename Item>
QueueMap::Rings<Item> make_rings(const QueuePlan::RingSizes& sizes) {
    QueueMap::Rings<Item> rings;
    for (const auto& [ends, size] : sizes) rings[ends] = std::make_unique<PrivateRing<Item>>(size);
    return rings;
}

}  // namespace

QueueMap::QueueMap(const Settings& settings, const CorePlan& plan,
                   const std::vector<std::unique_ptr<Port>>& opened)
    : QueuePlan(settings, plan, traits_of(opened)),
      handoffs(make_rings<Packet>(handoff_sizes)),
      outbound(make_rings<TxPacket>(outbound_sizes)),
      own_packets(make_rings<TxPacket>(own_packet_sizes)),
      returns(make_rings<TxPacket>(return_sizes)) {
    for (const auto& port : opened) devices.push_back(port.get());
}

}  // namespace idslb
