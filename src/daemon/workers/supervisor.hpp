#pragma once

#include <list>

#include "balance/worker_life.hpp"
#include "daemon/workers/worker_context.hpp"

namespace idslb {

// Keeps the configured Suricata instances running. An instance that fails before it was ever ready ends
// the run, unless the wire can do without it. So does any failure, if lost workers are not replaced. The
// exception comes out of the event loop.
class Supervisor : Pinned {
public:
    static constexpr Nanoseconds max_start = 900 * second;

    explicit Supervisor(const WorkerContext& context);

    // Starts what is due to start again, and kills what takes too long to start.
    void tick();
    void note_ready(unsigned instance);
    // To the process that we started, if `pid` is that or a child of it.
    void signal(pid_t pid, int number);
    // The command socket of that same process. Empty if we did not start it.
    std::string socket_of_process(pid_t pid) const;
    void resize(unsigned instances);
    // Why instances that keep failing to start do so. Empty if none does.
    std::string start_problem() const;
    uint64_t crashes() const { return crashes_; }
    uint64_t restarts(unsigned instance) const {
        return instance < instances_.size() ? instances_[instance].restarts : 0;
    }

    // One instance at a time may have a successor. It ends with one of the last two calls.
    void start_successor(unsigned instance);
    WorkerProcess& successor() { return *successor_; }
    void promote_successor();
    void abandon_successor() { successor_.reset(); }

    // From now on an exit is neither a failure of the run nor a reason to restart.
    void expect_exits() { stopping_ = true; }
    // Instances that are ready were told by the registry; the rest get a signal.
    void stop();
    bool all_exited() const;
    bool all_exited_cleanly() const { return clean_ && all_exited(); }

private:
    struct Instance {
        std::unique_ptr<WorkerProcess> process;
        std::optional<Nanoseconds> next_start;
        bool ready = false;
        bool ever_ready = false;
        Nanoseconds started = 0;
        RestartBackOff back_off;
        uint64_t restarts = 0;
        std::string start_failure;
    };

    std::string socket_of(size_t number) const {
        return context_.runtime_folder + "/suricata-" + std::to_string(number) + ".sock";
    }
    WorkerProcess* find(pid_t pid) const;
    std::unique_ptr<WorkerProcess> launch(unsigned number);
    void start(unsigned number);
    void try_to_start(unsigned number);
    void collect_exits();
    void note_exit(unsigned number);
    void start_later(unsigned number, const std::string& why);
    void retire(Instance& instance);
    bool keeps_trying() const {
        return context_.replaces_lost_workers && context_.settings.forwards_without_workers();
    }

    const WorkerContext& context_;
    bool stopping_ = false;
    bool clean_ = true;
    std::vector<Instance> instances_;
    std::list<std::unique_ptr<WorkerProcess>> retired_;
    std::unique_ptr<WorkerProcess> successor_;
    unsigned succeeded_ = 0;
    uint64_t crashes_ = 0;
};

}  // namespace idslb
