#pragma once

#include "balance/budgets.hpp"
#include "base/clock.hpp"
#include "dpdk/mbuf.hpp"
#include "packet/outcome.hpp"
#include "packet/parsed_packet.hpp"

namespace idslb {

// A packet on its way from a port to a worker. A plain IPv4 one uses only the first cache line.
struct alignas(64) Packet {
    rte_mbuf* mbuf;
    Nanoseconds time;
    uint32_t length;
    uint8_t port;
    bool forwarded;  // it has left already, and the mbuf is our second reference
    bool rerouted;   // it has been to the owner of its outer addresses
    bool screened;   // it is known to be no duplicate
    ParsedPacket parsed;
};

// A packet on its way out.
struct TxPacket {
    static constexpr uint8_t no_return = UINT8_MAX;

    rte_mbuf* mbuf;
    uint8_t port;             // where it came in
    Disposition disposition;  // counted once it is sent, unless it returns
    uint8_t return_to;        // the RX core that inspects it after it is sent
};

}  // namespace idslb
