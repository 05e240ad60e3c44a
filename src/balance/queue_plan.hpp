#pragma once

#include <map>

#include "balance/budgets.hpp"
#include "balance/core_plan.hpp"
#include "balance/ownership.hpp"
#include "balance/port_traits.hpp"

namespace idslb {

// Which thread serves which queue, and which threads need a ring between them.
struct QueuePlan {
    struct PortPlan {
        PortTraits traits;
        uint8_t link;
        uint8_t side;  // 1 for the later port of a pair
        std::optional<uint8_t> peer;
        bool needs_order = false;  // one of several listening ports of a link
        bool timestamps = false;
        std::string reject_via{};        // as in its settings
        std::vector<uint8_t> pollers{};  // the thread on each RX queue
        std::vector<uint8_t> senders{};  // the thread on each TX queue
    };
    using RingSizes = std::map<std::pair<uint8_t, uint8_t>, unsigned>;  // by (from, to)

    QueuePlan(const Settings& settings, const CorePlan& plan, const std::vector<PortTraits>& traits);

    // The thread that sends what RX core `core` forwards from `port`.
    uint8_t sender_for(uint8_t core, uint8_t port) const;
    // The most packets that the rings and the TX backlogs can hold.
    uint64_t capacity() const;

    bool forwards;
    // Whether all ports have these traits.
    bool is_paced;
    bool dates_packets;
    bool is_on_a_wire;
    std::vector<PortPlan> ports;
    std::vector<Ownership> owners;                   // for each link
    std::vector<std::vector<uint8_t>> link_workers;  // for each link
    RingSizes handoff_sizes;                         // RX core to the flow's owner
    RingSizes outbound_sizes;                        // RX core to TX core
    RingSizes own_packet_sizes;                      // the same, for resets and ICMP errors
    RingSizes return_sizes;                          // TX core to RX core: sent, and still to be inspected

private:
    void plan_link(uint8_t link, const CorePlan& plan, const std::set<int>& link_nodes, bool timestamps);
    void plan_rings();
};

}  // namespace idslb
