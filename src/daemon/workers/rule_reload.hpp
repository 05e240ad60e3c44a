#pragma once

#include "daemon/commands/control_server.hpp"
#include "daemon/workers/worker_registry.hpp"

namespace idslb {

// Has the instances reload Suricata's rules one by one, and stops at the first failure.
class RuleReload : Pinned {
public:
    RuleReload(EventLoop& loop, const Settings& settings, WorkerRegistry& registry)
        : loop_(loop), settings_(settings), registry_(registry) {}

    void start(ControlServer::Reply reply);

private:
    void order();
    void check();
    void fail(const std::string& why);

    EventLoop& loop_;
    const Settings& settings_;
    WorkerRegistry& registry_;
    ControlServer::Reply reply_;
    EventLoop::Subscription checking_;
    unsigned instance_ = 0;
    pid_t pid_ = 0;
    bool had_rules_ = false;
    Nanoseconds deadline_ = 0;
};

}  // namespace idslb
