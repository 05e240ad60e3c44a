#pragma once

#include <list>

#include "api/lane_facts.hpp"
#include "api/rule_failures.hpp"
#include "balance/worker_life.hpp"
#include "base/event_loop.hpp"
#include "base/fd.hpp"
#include "daemon/workers/slot_table.hpp"
#include "daemon/workers/worker_context.hpp"

namespace idslb {

// Speaks the attach protocol, and knows which process sits in which slots, whoever started it.
// balance/worker_life.hpp has the states.
class WorkerRegistry : Pinned {
public:
    using Role = WorkerRole;

    struct Process {
        Fd socket;
        EventLoop::Subscription subscription{};
        pid_t pid = 0;  // stays 0 for one in a namespace that we cannot see
        uint64_t serial = 0;
        unsigned instance = 0;
        Role role = Role::current;
        Slots slots{};  // none until its hello
        std::vector<WorkerState> threads{};
        Mode mode = Mode::ids;  // as it was told when it attached
        Nanoseconds frozen_since = 0;
        bool dismissed = false;
        bool attached = false;
        uint32_t rules_loaded = 0;
        uint32_t rules_failed = 0;
        std::optional<bool> reloaded{};  // its answer to the last order
        bool keeps_old_rules = false;    // since a reload failed
        std::string newly_failed_rules{};
        std::string failing_outputs{};  // a line for each
        LaneFacts lane_facts{};
        std::string unfinished_text{};

        bool is_ready() const;  // or frozen
        bool has(WorkerState state) const { return std::ranges::count(threads, state) != 0; }
        // The state that the next review will find, given what the RX cores have seen of the slots.
        WorkerState seen_state(size_t thread, std::span<const SlotStats> seen) const;
        // False if the event breaks the protocol.
        bool note(size_t thread, WorkerEvent event);
        void note_all(WorkerEvent event);
    };

    WorkerRegistry(EventLoop& loop, const WorkerContext& context);

    std::function<void(unsigned instance)> on_ready;  // all the threads of its current process are
    std::function<void(pid_t)> on_cut_off;            // also if it has hung

    const std::list<Process>& processes() const { return processes_; }
    const Process* find(unsigned instance, Role role = Role::current) const;
    const Process* find_by_serial(uint64_t serial) const;
    const SlotTable& slot_table() const { return slot_table_; }
    const RuleFailures& rule_failures() const { return rule_failures_; }
    bool all_ready() const;
    // Of the process that started last. They outlast it, for the summary.
    const LaneFacts& lane_facts() const { return lane_facts_; }

    // Takes a connection to the attach socket.
    void admit(Fd socket, pid_t pid);
    // While this holds, whoever attaches as that instance waits in spare slots.
    void expect_successor(std::optional<unsigned> instance) { succeeding_ = instance; }
    void promote(unsigned instance);
    // The processes of instances that no longer exist start to drain.
    void resize(unsigned instances);
    // For the processes that attach as successors or new instances from now on. False if slots are short.
    bool set_threads(unsigned threads) { return slot_table_.set_threads(threads); }
    void order_reload(uint64_t serial);
    size_t order_reopening();  // of logs; returns how many were told

    // Acts on what the RX cores have found out about workers.
    void review();
    // Has the workers that we started show that they still answer, even on a quiet link.
    void probe();
    // Completes all packets in flight by the failure policy.
    void give_up_on_all();
    // Each tells workers to finish and exit.
    void dismiss(uint64_t serial);
    void dismiss_all();

private:
    void read_messages(Process& process);
    void greet(Process& process, Bytes message);
    std::string find_objection(Bytes message, unsigned& instance) const;
    void take_report(Process& process, Bytes message);
    void take_text_piece(Process& process, Bytes message);
    void take_ready(Process& process, const idslb_report& report);
    void end_if_hung(Process& process);
    void vacate(unsigned instance, const Slots& slots_of_instance);
    void cut_off(Process& process, std::string_view reason);
    void remove(Process& process);
    Process* find_to_change(unsigned instance, Role role) {
        return const_cast<Process*>(find(instance, role));
    }

    EventLoop& loop_;
    const Settings& settings_;
    const WorkerContext& context_;
    WorkerSlots& path_;
    SlotTable slot_table_;
    std::list<Process> processes_;
    RuleFailures rule_failures_;
    LaneFacts lane_facts_;
    std::optional<unsigned> succeeding_;
    uint64_t connections_ = 0;
};

}  // namespace idslb
