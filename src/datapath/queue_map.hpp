#pragma once

#include <map>
#include <memory>
#include <vector>

#include "balance/core_plan.hpp"
#include "datapath/packet.hpp"
#include "dpdk/port.hpp"
#include "dpdk/private_ring.hpp"

namespace idslb {

// Which thread serves which queue, and the rings between threads. Fixed once packets flow.
struct QueueMap {
    static constexpr unsigned ring_size = 4096;
    static constexpr unsigned tx_backlog = 1024;
    static constexpr unsigned own_ring_size = 256;

    struct PortQueues {
        Port* port;
        uint8_t link;
        uint8_t side;  // 1 for the later port of a pair
        std::optional<uint8_t> peer;
        bool needs_order = false;  // one of several listening ports of a link
        bool timestamps = false;
        std::vector<uint8_t> pollers{};  // the thread on each RX queue
        std::vector<uint8_t> senders{};  // the thread on each TX queue
    };

    template <typename Item>
    using Rings = std::map<std::pair<uint8_t, uint8_t>, std::unique_ptr<PrivateRing<Item>>>;  // by (from, to)

    QueueMap(const Settings& settings, const CorePlan& plan,
             const std::vector<std::unique_ptr<Port>>& devices, bool replays);

    // The thread that sends what RX core `core` forwards from `port`.
    uint8_t sender_for(uint8_t core, uint8_t port) const;

    // The most mbufs that these rings and the TX backlogs can hold.
    uint64_t capacity() const;

    Mode mode;
    bool replay;
    std::vector<PortQueues> ports;
    std::vector<Ownership> owners;                   // for each link
    std::vector<std::vector<uint8_t>> link_workers;  // for each link
    Rings<Packet> handoffs;                          // RX core to the flow's owner
    Rings<TxPacket> outbound;                        // RX core to TX core
    Rings<TxPacket> own_packets;                     // the same, for resets and ICMP errors
    Rings<TxPacket> returns;                         // TX core to RX core: sent, and still to be inspected

private:
    void wire_link(uint8_t link, const CorePlan& plan, const std::set<int>& link_nodes);
    void make_rings();
};

}  // namespace idslb
