#pragma once

#include "datapath/rx/handoff.hpp"
#include "datapath/rx/tap_merge.hpp"

namespace idslb {

// Reads this core's RX queues, and parses each packet once.
class Ingress {
public:
    Ingress(const RxContext& context, FlowLookup& lookup, Egress& egress, CopyFanout& fanout,
            Handoff& handoff);

    // Each returns how many packets it took in.
    size_t poll_ports(bool accepting);
    size_t poll_returns();
    // Ports that hold bursts are read only until they have given this many packets, or while they are full.
    void set_room(size_t packets) { room_ = packets; }
    // Whether a queue gave a full burst at the last poll.
    bool is_behind() const { return is_behind_; }

    // Call now and then: the wall clock may be set.
    void read_wall_clock() { wall_offset_ = read_clock(CLOCK_REALTIME) - monotonic_time(); }

private:
    bool has_waiting_links() const { return !waiting_links_.empty(); }
    size_t poll_merge(TapMerge& merge, bool accepting);
    size_t poll_waiting_links(bool accepting);
    void receive(std::span<rte_mbuf*> mbufs, uint8_t port);
    void parse(std::span<rte_mbuf*> mbufs, uint8_t port, bool forwarded);
    bool needs_slow_path(const ParsedPacket& parsed, const Ownership& owners) const;
    void split_burst(std::span<const Packet> packets, uint64_t slow);
    void slow_path(const Packet& packet);
    void count_wrapped(Layer layer);
    void note_time(Packet& packet);

    const RxContext& context_;
    FlowLookup& lookup_;
    Egress& egress_;
    CopyFanout& fanout_;
    Handoff& handoff_;
    std::vector<RxQueue> queues_;
    std::map<uint8_t, TapMerge> merges_;   // by link
    std::vector<TapMerge> waiting_links_;  // those whose ports hold bursts
    size_t next_waiting_link_ = 0;
    size_t room_ = 0;
    std::vector<PrivateRing<TxPacket>*> returns_;
    TimestampField timestamp_;
    Nanoseconds wall_offset_ = 0;
    bool is_behind_ = false;
};

}  // namespace idslb
