#pragma once

#include <vector>

#include "datapath/packet.hpp"
#include "flow/events.hpp"
#include "packet/parser.hpp"
#include "rules/filter.hpp"

namespace idslb {

// What became of one packet.
struct TracedPacket {
    Nanoseconds time;
    FlowName name;
    uint32_t length;
    uint8_t port;
    uint8_t sender;
    uint8_t tcp_flags;
    FlowSteps steps{};
    std::optional<Flow> flow{};  // as the packet left it
    RuleId rule = no_rule;
    std::optional<uint8_t> slot{};  // of the worker that it was offered to
    std::optional<idslb_verdict> verdict{};
    std::optional<Disposition> disposition{};
    const rte_mbuf* in_flight = nullptr;
};

// One RX core's part of `idslbctl trace`. It allocates nothing, and turns itself off when it is full.
class Tracer {
public:
    // The caller keeps `filter` until stop(). `room` is empty, and its capacity is the limit.
    void start(const Filter& filter, std::vector<TracedPacket>& room);
    void stop(std::vector<TracedPacket>& found);
    std::span<const TracedPacket> packets() const { return packets_; }

    bool is_on() const { return filter_ != nullptr; }
    bool wants(const Packet& packet, const Parser& parser) const;
    TracedPacket& add(const Packet& packet);
    // For a packet that was traced on its way to a worker. Null if that trace is over.
    TracedPacket* end_flight(const rte_mbuf* mbuf);

private:
    const Filter* filter_ = nullptr;
    std::vector<TracedPacket> packets_;
};

}  // namespace idslb
