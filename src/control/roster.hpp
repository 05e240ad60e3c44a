#pragma once

#include <list>

#include "base/fd.hpp"
#include "control/event_loop.hpp"
#include "control/runtime_folder.hpp"
#include "datapath/datapath.hpp"

namespace idslb {

struct WorkerStatus {
    unsigned instance;
    unsigned thread;
    pid_t pid;  // 0 if absent
    std::string_view state;
    uint64_t packets;
    uint64_t missed;
    uint64_t loans;
};

// Serves the attach socket, and knows which process sits in which seats, whoever started it.
//
//   connected --hello--> starting --ready--> ready --leaving--> leaving
//
// The last three are states of each thread. A process in any of them is gone when its socket
// closes, and only then are its seats and loans taken back. One that breaks the protocol is cut off.
class Roster : Pinned {
public:
    Roster(EventLoop& loop, const Settings& settings, const CorePlan& plan, const RuntimeFolder& folder,
           Datapath& datapath);

    std::function<void(unsigned instance)> on_ready;  // all its threads are
    std::function<void(unsigned instance)> on_cut_off;

    bool all_ready() const;
    bool is_empty() const { return processes_.empty(); }
    std::vector<WorkerStatus> status(const Readings& readings) const;

    // Acts on what the RX cores have found out about workers.
    void review(const Readings& readings);

    // Settles all loans by the failure policy.
    void give_up_on_all();

    // Tells every worker to finish and exit, and admits no more.
    void dismiss_all();

private:
    enum class ThreadState : uint8_t { starting, ready, leaving };

    struct Process {
        Fd socket;
        EventLoop::Subscription subscription{};
        pid_t pid = 0;
        unsigned instance = 0;
        std::vector<uint8_t> seats{};  // none until its hello
        std::vector<ThreadState> threads{};
        bool cut_off = false;

        bool is_ready() const;
    };

    void accept_connections();
    void read_messages(Process& process);
    void greet(Process& process, Bytes message);
    std::string find_objection(Bytes message, unsigned& instance) const;
    void take_report(Process& process, Bytes message);
    void cut_off(Process& process, std::string_view reason);
    void remove(Process& process);
    const Process* find(unsigned instance) const;

    EventLoop& loop_;
    const Settings& settings_;
    const CorePlan& plan_;
    const RuntimeFolder& folder_;
    Datapath& datapath_;
    Fd listener_;
    EventLoop::Subscription listening_;
    std::list<Process> processes_;
    uint16_t generation_ = 0;
    bool dismissed_ = false;
};

}  // namespace idslb
