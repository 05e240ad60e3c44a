#pragma once

#include "datapath/queue_map.hpp"
#include "datapath/tx/free_batch.hpp"

namespace idslb {

// The TX role: one queue of each port that this thread sends on.
class Transmitter : Pinned {
public:
    Transmitter(uint8_t thread, const QueueMap& queue_map, Counters& counters, FreeBatch& free_batch);

    // `tx_packets` all came in by one port.
    void send(std::span<const TxPacket> tx_packets, Nanoseconds now);

    // A packet that we made goes at once or not at all.
    void send_own(TxPacket tx_packet);

    // Sends what other threads have queued. Returns whether there was work.
    bool poll(Nanoseconds now);

    uint64_t in_flight() const;

private:
    // Verdicts come in clumps, faster than the wire. A backlog rides those out.
    struct Queue {
        Port* port = nullptr;
        uint16_t id = 0;
        uint8_t port_index = 0;
        std::vector<TxPacket> backlog;
        Nanoseconds last_progress = 0;
    };

    size_t offer(Queue& queue, std::span<const TxPacket> tx_packets, Nanoseconds now);
    void work_off_backlog(Queue& queue, Nanoseconds now);
    void note_sent(const TxPacket& tx_packet, uint32_t length);

    Counters& counters_;
    FreeBatch& free_batch_;
    std::vector<Queue> queues_;  // by the port that packets came in on
    std::vector<PrivateRing<TxPacket>*> inbound_;
    std::vector<PrivateRing<TxPacket>*> own_inbound_;
    std::vector<PrivateRing<TxPacket>*> returns_;  // by RX core
};

}  // namespace idslb
