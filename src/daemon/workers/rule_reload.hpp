#pragma once

#include "daemon/workers/worker_registry.hpp"

namespace idslb {

// Has Suricata's processes reload their rules one by one, and stops at the first failure. A draining process
// still inspects its connections, and a successor may have read the old rules, so they reload too.
class RuleReload : Pinned {
public:
    RuleReload(const WorkerContext& context, WorkerRegistry& registry)
        : context_(context), settings_(context.settings), registry_(registry) {}

    void start(Answer answer);
    void tick();
    bool is_busy() const { return answer_ != nullptr; }

private:
    using Process = WorkerRegistry::Process;

    struct Turn {
        unsigned instance;
        uint64_t serial;   // 0 if the instance had no process
        bool is_required;  // or else its process may end meanwhile
    };

    void start_turn();
    void end_turn();
    void check();
    void judge(const Process& process);
    void finish();
    void fail(const std::string& why);

    const WorkerContext& context_;
    const Settings& settings_;
    WorkerRegistry& registry_;
    Answer answer_;  // during a reload
    std::deque<Turn> turns_;
    std::string subject_;  // how messages name the process whose turn it is
    bool has_ordered_ = false;
    bool had_rules_ = false;
    Nanoseconds deadline_ = 0;
};

}  // namespace idslb
