#pragma once

#include <list>

#include "base/event_loop.hpp"
#include "datapath/datapath.hpp"

namespace idslb {

// A copy of one entry. Its core went on meanwhile, so the counters may be microseconds apart.
struct ScannedFlow {
    Flow flow;
    const FlowExtra* extra;
    uint16_t idle_seconds;
    bool has_its_worker;
    unsigned core;
    FlowId id;
    bool is_about_to_change = false;  // by an earlier scan of the same pass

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
        // Such scans reach each flow in the order that they were started. Those that are waiting share one
        // pass. Any other scan has a pass of its own, beside the rest.
        bool in_turn = false;
    };

    struct Tables {
        unsigned cores;
        std::function<Datapath::FlowsView(unsigned core)> view;
        std::function<void(unsigned core, const std::function<void(FlowStateMachine&)>&)> change;
    };
    static Tables tables_of(Datapath& datapath);

    FlowScanner(EventLoop& loop, Tables tables) : loop_(loop), tables_(std::move(tables)) {}

    // `done` is called from the event loop.
    void start(Scan scan);
    // For a client's request. Throws if too many scans are waiting.
    void require_room() const;
    void stop();

private:
    struct Member {
        Scan scan;
        uint64_t changed = 0;
    };
    // One way through all the tables.
    struct Pass {
        std::vector<Member> members;
        bool in_turn;
        bool has_begun = false;
        unsigned core = 0;
        FlowId next = 0;
    };
    struct Change {
        Member* member;
        FlowId id;
        FlowName name;
    };

    void work();
    void take_turns();
    bool advance(Pass& pass, Nanoseconds deadline);
    void apply(unsigned core, const FlowTable& table, std::vector<Change>& changes) const;

    EventLoop& loop_;
    Tables tables_;
    std::list<Pass> passes_;
    EventLoop::Subscription working_;
};

}  // namespace idslb
