#include "daemon/workers/rule_reload.hpp"

#include "base/json.hpp"
#include "base/log.hpp"
#include "daemon/commands/control_server.hpp"

namespace idslb {

void RuleReload::start(Answer answer) {
    if (answer_) throw std::runtime_error("rules are being reloaded already. Try again when that is done");
    answer_ = std::move(answer);
    turns_.clear();
    for (unsigned instance = 0; instance < settings_.suricata.instances; ++instance) {
        const Process* process = registry_.find(instance);
        turns_.push_back({instance, process != nullptr ? process->serial : 0, true});
    }
    // A process that attaches later has yet to read its rules.
    for (const WorkerRole role : {WorkerRole::draining, WorkerRole::successor}) {
        for (const Process& process : registry_.processes()) {
            if (process.role == role) turns_.push_back({process.instance, process.serial, false});
        }
    }
    start_turn();
}

void RuleReload::tick() {
    if (answer_) check();
}

void RuleReload::start_turn() {
    if (turns_.empty()) return finish();
    Turn& turn = turns_.front();
    const Process* current = registry_.find(turn.instance);
    const bool has_lost_its_process = turn.is_required && registry_.find_by_serial(turn.serial) == nullptr;
    if (has_lost_its_process && current != nullptr) turn.serial = current->serial;
    subject_ = fmt::format("instance {}", turn.instance);
    has_ordered_ = false;
    deadline_ = context_.now() + 900 * second;
    check();
}

void RuleReload::end_turn() {
    turns_.pop_front();
    start_turn();
}

void RuleReload::check() {
    Turn& turn = turns_.front();
    const Process* process = registry_.find_by_serial(turn.serial);
    if (turn.instance >= settings_.suricata.instances) turn.is_required = false;
    if (process != nullptr && process->role != WorkerRole::current) {
        turn.is_required = false;
        subject_ = fmt::format("the {} process {} of instance {}",
                               process->role == WorkerRole::draining ? "draining" : "new", process->pid,
                               turn.instance);
    }
    if (!turn.is_required && (process == nullptr || process->dismissed)) return end_turn();
    if (process == nullptr) return fail(has_ordered_ ? "went away while it reloaded" : "is not ready");
    if (context_.now() > deadline_) return fail("did not finish in 15 minutes");
    if (has_ordered_) {
        if (process->reloaded) judge(*process);
    } else if (process->is_ready()) {
        has_ordered_ = true;
        had_rules_ = process->rules_loaded != 0;
        registry_.order_reload(turn.serial);
    } else if (turn.is_required) {
        fail("is not ready");
    }
}

void RuleReload::judge(const Process& process) {
    if (process.keeps_old_rules) return fail("could not reload, and keeps its old rules");
    if (had_rules_ && process.rules_loaded == 0)
        return fail(fmt::format("now has no rules, and {} failed to load", process.rules_failed));
    log::info("{} reloaded: {} rules loaded, {} failed", subject_, process.rules_loaded,
              process.rules_failed);
    end_turn();
}

void RuleReload::finish() {
    Json instances = Json::array();
    for (unsigned instance = 0; instance < settings_.suricata.instances; ++instance) {
        const Process* process = registry_.find(instance);
        if (process != nullptr)
            instances.push_back({{"instance", instance},
                                 {"rules_loaded", process->rules_loaded},
                                 {"rules_failed", process->rules_failed}});
    }
    std::exchange(answer_, {})({{"instances", instances}});
}

void RuleReload::fail(const std::string& why) {
    const std::string message = fmt::format("{} {}. Later instances were left alone. See {}", subject_, why,
                                            settings_.suricata.console_of(turns_.front().instance));
    log::warning("{}", message);
    std::exchange(answer_, {})(ControlServer::failure(message));
}

}  // namespace idslb
