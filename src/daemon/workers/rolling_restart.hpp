#pragma once

#include "daemon/commands/control_server.hpp"
#include "daemon/flow_scanner.hpp"
#include "daemon/workers/supervisor.hpp"
#include "daemon/workers/worker_registry.hpp"

namespace idslb {

// Replaces Suricata processes one by one, and lets those that are replaced or removed finish
// their connections.
class RollingRestart : Pinned {
public:
    static constexpr Nanoseconds default_drain = 600 * second;

    RollingRestart(EventLoop& loop, FlowScanner& scanner, WorkerRegistry& registry, Supervisor& supervisor);

    using Answer = std::function<void(const Json&)>;
    enum class Done : uint8_t { when_drained, when_replaced };

    // Answers once: at the first failure, or when it is done.
    void restart(const std::vector<unsigned>& instances, Nanoseconds drain, Done done, Answer answer);
    bool is_starting() const { return starting_ != nullptr; }
    // For a process that the registry has set to drain.
    void drain(const WorkerRegistry::Process& process);
    bool is_busy() const { return starting_ != nullptr || !drains_.empty(); }
    uint64_t connections_of(const WorkerRegistry::Process& draining) const;
    void stop();

private:
    struct Job;
    struct Drain {
        uint64_t serial;
        SlotTable::Slots slots;
        Nanoseconds deadline;  // for its connections, and then for its exit
        std::shared_ptr<Job> job{};
        size_t result = 0;
        uint64_t connections = 0;
    };

    void start_next();
    void check_successor();
    std::string find_fault(const WorkerRegistry::Process* successor) const;
    void fail(const std::string& why);
    void count_connections();
    bool advance(Drain& drain);

    FlowScanner& scanner_;
    WorkerRegistry& registry_;
    Supervisor& supervisor_;
    std::shared_ptr<Job> starting_;
    std::list<Drain> drains_;
    Nanoseconds next_count_ = 0;
    EventLoop::Subscription ticking_;
};

}  // namespace idslb
