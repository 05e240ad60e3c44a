#pragma once

#include <memory>

#include "balance/queue_plan.hpp"
#include "datapath/packet.hpp"
#include "dpdk/port.hpp"
#include "dpdk/private_ring.hpp"

namespace idslb {

// The plan, with its devices and its rings. Fixed once packets flow.
struct QueueMap : QueuePlan {
    template <typename Item>
    using Rings = std::map<std::pair<uint8_t, uint8_t>, std::unique_ptr<PrivateRing<Item>>>;  // by (from, to)

    QueueMap(const Settings& settings, const CorePlan& plan,
             const std::vector<std::unique_ptr<Port>>& opened);

    std::vector<Port*> devices;  // in the order of `ports`
    Rings<Packet> handoffs;
    Rings<TxPacket> outbound;
    Rings<TxPacket> own_packets;
    Rings<TxPacket> returns;
};

}  // namespace idslb
