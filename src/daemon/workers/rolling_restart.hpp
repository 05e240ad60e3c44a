#pragma once

#include "daemon/workers/supervisor.hpp"
#include "daemon/workers/worker_registry.hpp"

namespace idslb {

// Replaces Suricata processes one by one, and lets those that are replaced or removed finish
// their connections.
class RollingRestart : Pinned {
public:
    static constexpr Nanoseconds default_drain = 600 * second;

    RollingRestart(const WorkerContext& context, WorkerRegistry& registry, Supervisor& supervisor)
        : context_(context), registry_(registry), supervisor_(supervisor) {}

    enum class Done : uint8_t { when_drained, when_replaced };

    // Answers once: at the first failure, or when it is done.
    void restart(const std::vector<unsigned>& instances, Nanoseconds drain, Done done, Answer answer);
    bool is_starting() const { return starting_ != nullptr; }
    // For a process that the registry has set to drain.
    void drain(const WorkerRegistry::Process& process);
    bool is_busy() const { return starting_ != nullptr || !drains_.empty(); }
    uint64_t connections_of(const WorkerRegistry::Process& draining) const;
    void tick();
    void stop();

private:
    struct Job;
    struct Drain {
        uint64_t serial;
        Slots slots;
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
    void advance_drains(size_t counted, const WorkerSlots::ConnectionCounts& counts);
    bool is_outdated(const WorkerRegistry::Process& draining) const;
    bool advance(Drain& drain);

    const WorkerContext& context_;
    WorkerRegistry& registry_;
    Supervisor& supervisor_;
    std::shared_ptr<Job> starting_;
    std::list<Drain> drains_;
    Nanoseconds next_count_ = 0;
    bool is_stopped_ = false;
};

}  // namespace idslb
