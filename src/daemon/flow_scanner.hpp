#pragma once

#include <list>

#include "base/event_loop.hpp"
#include "datapath/datapath.hpp"

namespace idslb {

// A copy of one entry. Its core went on meanwhile, so the parts may be microseconds apart.
struct ScannedFlow {
    Flow flow;
    const FlowExtra* extra;
    uint16_t idle_seconds;
    bool has_its_worker;
    unsigned core;
    FlowId id;

    FlowName name() const;
};

// Goes through the RX cores' tables on the control thread, so that millions of flows cost the packet
// path nothing. It works in slices, so that the control thread goes on answering meanwhile.
class FlowScanner : Pinned {
public:
    struct Scan {
        std::function<bool(const ScannedFlow&)> visit;  // returns whether to change the flow
        // Runs on the flow's own core, for 2,048 flows at a time. Returns whether anything changed.
        std::function<bool(FlowStateMachine&, FlowId)> change{};
        std::function<void(uint64_t changed)> done{};
        bool in_turn = false;  // such scans run one after the other, and the rest side by side
    };

    FlowScanner(EventLoop& loop, Datapath& datapath) : loop_(loop), datapath_(datapath) {}

    // `done` is called from the event loop.
    void start(Scan scan);
    // For a client's request. Throws if too many scans are waiting.
    void require_room() const;
    void stop();

private:
    struct Progress {
        Scan scan;
        unsigned core = 0;
        FlowId next = 0;
        uint64_t changed = 0;
    };

    void work();
    bool advance(Progress& progress, Nanoseconds deadline);

    EventLoop& loop_;
    Datapath& datapath_;
    std::list<Progress> scans_;
    EventLoop::Subscription working_;
};

}  // namespace idslb
