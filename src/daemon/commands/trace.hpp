#pragma once

#include "base/event_loop.hpp"
#include "daemon/commands/control_server.hpp"
#include "datapath/datapath.hpp"

namespace idslb {

struct ListingNames;

// `idslbctl trace`. One runs at a time, so that tracing costs the RX cores one filter at most.
class Trace : Pinned {
public:
    static constexpr size_t max_packets = 1000;
    static constexpr Nanoseconds default_time = 10 * second;
    static constexpr Nanoseconds max_time = 600 * second;

    Trace(EventLoop& loop, Datapath& datapath) : loop_(loop), datapath_(datapath) {}

    // Answers once it has `limit` packets, its time is up, or the next trace starts.
    void start(const Filter& filter, size_t limit, Nanoseconds time, std::function<ListingNames()> names,
               const ControlServer::Reply& reply);
    bool is_running() const { return running_.has_value(); }

private:
    struct Running {
        size_t limit;
        Nanoseconds until;
        std::function<ListingNames()> names;
        ControlServer::Reply reply;
    };

    void check();
    void finish();

    EventLoop& loop_;
    Datapath& datapath_;
    std::optional<Running> running_;
    EventLoop::Subscription checking_;
};

}  // namespace idslb
