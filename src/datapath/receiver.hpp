#pragma once

#include "datapath/rx/ingress.hpp"
#include "datapath/workers/shared_area.hpp"
#include "datapath/workers/verdict_handler.hpp"
#include "datapath/workers/watchdog.hpp"

namespace idslb {

// The RX role: its state, and its stages in the order that a packet meets them.
class Receiver : Pinned {
public:
    struct Parts {
        uint8_t thread;
        int node;
        const Settings& settings;
        const QueueMap& queue_map;
        const SharedArea& shared;
        const Snapshot& snapshot;
        uint32_t flow_capacity;
        OffloadRings* offload_rings;  // null without hardware offload
        Copies& copies;
    };

    Receiver(const Parts& parts, Counters& counters, FreeBatch& free_batch, Transmitter* transmitter,
             const Nanoseconds& now);

    // One pass over everything. Returns whether there was work.
    bool poll();

    // The rest is for the control thread, by way of core calls.
    void accept_packets(bool accepting) { accepting_ = accepting; }
    void pause_ports(bool paused) { paused_ = paused; }
    uint64_t in_flight() const;
    void adopt(const Snapshot& snapshot);
    FlowStateMachine& flows() { return classifier_.flows(); }
    std::vector<Channel>& channels() { return dispatcher_.channels(); }
    const DropHistory& drops() const { return drops_; }
    Tracer& tracer() { return tracer_; }
    FlowNews& news() { return news_; }
    VerdictFeed* verdict_feed() { return verdict_feed_.get(); }  // null with no wire to stand in
    VerdictHandler& verdict_handler() { return verdict_handler_; }
    // A notice about no flow, which shows on a quiet link whether the worker still answers.
    void probe(uint8_t slot) {
        if (channels()[slot].in_flight() == 0) dispatcher_.announce_end(slot, no_flow);
    }
    void follow_copies() { fanout_.follow_copies(); }
    void flush();

private:
    bool take_in();
    PathLoad load() const;
    void hold_bursts_back();
    void fill_batches();
    void keep_time();

    Memzone flow_memory_;
    RxContext context_;
    CopyFanout fanout_;
    FlowNews news_;
    std::unique_ptr<VerdictFeed> verdict_feed_;
    Tracer tracer_;
    DropHistory drops_;
    Egress egress_;
    Rejecter rejecter_{context_, egress_};
    Dispatcher dispatcher_;
    FlowClassifier classifier_;
    OffloadLink offload_;
    VerdictHandler verdict_handler_;
    Watchdog watchdog_;
    TapOrder order_;
    Duplicates duplicates_;
    FlowLookup lookup_;
    Handoff handoff_;
    Ingress ingress_;
    ReplayPace* pace_;  // of a paced port, which is then the only port and has only this core
    bool holds_bursts_;
    bool accepting_ = false;
    bool paused_ = false;
    Nanoseconds last_tick_ = 0;
};

}  // namespace idslb
