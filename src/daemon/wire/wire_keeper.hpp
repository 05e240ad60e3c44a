#pragma once

#include "base/background.hpp"
#include "daemon/rule_manager.hpp"
#include "daemon/wire/kernel_wire.hpp"
#include "daemon/workers/worker_registry.hpp"

namespace idslb {

// Decides when the packet path takes the ports over from the kernel, and keeps the kernel's blocks current.
class WireKeeper : Pinned {
public:
    struct Parts {
        const Settings& settings;
        Datapath& datapath;
        Publisher& publisher;
        const RuleManager& rules;
        VerdictStore& verdicts;
        const WorkerRegistry& workers;
    };

    WireKeeper(EventLoop& loop, KernelWire& wire, const Parts& parts);
    ~WireKeeper() { parts_.verdicts.on_stops = nullptr; }

    void start();  // once the packet path accepts packets
    void take_over_if_due();
    void note_stopping() { is_stopping_ = true; }
    void hand_back();

    // Calls `done` once the kernel has every change so far, or after a second.
    void when_current(std::function<void()> done);

    const std::string& problem() const { return problem_; }
    Json describe() const;

private:
    struct Waiter {
        Nanoseconds deadline;
        std::function<void()> done;
    };

    bool is_due() const;
    void note_connection(const FlowName& name, bool is_blocked);
    bool tracks_vlans() const;
    bool has_new_rules() const;
    bool is_current() const { return !has_new_rules() && connections_.empty() && !is_applying_; }
    KernelWire::Round next_round(bool checks);
    void tick();
    void start_round();
    void note_round(const std::string& error);
    void answer_waiters();

    EventLoop& loop_;
    KernelWire& wire_;
    Parts parts_;
    bool is_lasting_ = parts_.settings.failure.kernel_forwards;
    bool kernel_forwards_ = wire_.forwards();
    bool is_started_ = false;
    bool is_stopping_ = false;
    bool is_busy_ = false;      // the other thread has the wire
    bool is_applying_ = false;  // changes that it has been given
    uint64_t revision_ = 0;
    bool tracks_vlans_ = true;
    Nanoseconds next_check_ = 0;
    Nanoseconds next_try_ = 0;
    Nanoseconds first_ready_ = 0;
    std::vector<std::string> unkept_;
    WireTable::Connections connections_;  // the changes for the next round
    size_t unkept_connections_ = 0;
    std::string problem_;
    std::deque<Waiter> waiters_;
    Background jobs_{loop_};
    EventLoop::Subscription timer_;
};

}  // namespace idslb
