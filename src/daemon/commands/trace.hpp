#pragma once

#include "daemon/commands/requests.hpp"
#include "daemon/workers/worker_registry.hpp"

namespace idslb {

// `idslbctl trace`. One runs at a time, so that tracing costs the RX cores one filter at most.
class Trace : Pinned {
public:
    static constexpr size_t max_packets = 1000;
    static constexpr Nanoseconds default_time = 10 * second;
    static constexpr Nanoseconds max_time = 600 * second;

    struct Parts {
        const Settings& settings;
        Datapath& datapath;
        const WorkerRegistry& registry;
        Background& background;
    };

    Trace(CommandTable& table, EventLoop& loop, const Parts& parts);

    bool is_running() const { return running_.has_value(); }

private:
    struct Running {
        size_t limit;
        Nanoseconds until;
        ControlServer::Reply reply;
    };

    void take(const Json& request, const Reply& reply);
    // Answers once it has `limit` packets, its time is up, or the next trace starts.
    void start(const Filter& filter, size_t limit, Nanoseconds time, const Reply& reply);
    void check();
    void finish();

    EventLoop& loop_;
    Parts parts_;
    std::optional<Running> running_;
    EventLoop::Subscription checking_;
};

}  // namespace idslb
