#pragma once

#include "datapath/tx/free_batch.hpp"
#include "datapath/queue_map.hpp"

namespace idslb {

// The TX role: one queue of each port that this thread sends on.
class Transmitter : Pinned {
public:
    Transmitter(uint8_t thread, const Wiring& wiring, Counters& counters, Bin& bin);

    // `parcels` all came in by one port.
    void send(std::span<const Parcel> parcels, Nanoseconds now);

    // A packet that we made goes at once or not at all.
    void send_own(Parcel parcel);

    // Sends what other threads have queued. Returns whether there was work.
    bool poll(Nanoseconds now);

    uint64_t in_flight() const;

private:
    // Verdicts come in clumps, faster than the wire. A backlog rides those out.
    struct Queue {
        Port* port = nullptr;
        uint16_t id = 0;
        uint8_t port_index = 0;
        std::vector<Parcel> backlog;
        Nanoseconds last_progress = 0;
    };

    size_t offer(Queue& queue, std::span<const Parcel> parcels, Nanoseconds now);
    void work_off_backlog(Queue& queue, Nanoseconds now);
    void note_sent(const Parcel& parcel);

    Counters& counters_;
    Bin& bin_;
    std::vector<Queue> queues_;  // by the port that packets came in on
    std::vector<PrivateRing<Parcel>*> inbound_;
    std::vector<PrivateRing<Parcel>*> own_inbound_;
    std::vector<PrivateRing<Parcel>*> returns_;  // by RX core
};

}  // namespace idslb
