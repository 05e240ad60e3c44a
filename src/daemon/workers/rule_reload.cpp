#include "daemon/workers/rule_reload.hpp"

#include "base/json.hpp"
#include "base/log.hpp"

namespace idslb {

void RuleReload::start(ControlServer::Reply reply) {
    if (checking_) throw std::runtime_error("rules are being reloaded already. Try again when that is done");
    reply_ = std::move(reply);
    instance_ = 0;
    checking_ = loop_.every(50 * millisecond, [this] { check(); });
    order();
}

void RuleReload::order() {
    if (instance_ >= settings_.suricata.instances) {
        Json instances = Json::array();
        for (unsigned instance = 0; instance < settings_.suricata.instances; ++instance) {
            const WorkerRegistry::Process* process = registry_.find(instance);
            if (process != nullptr)
                instances.push_back({{"instance", instance},
                                     {"rules_loaded", process->rules_loaded},
                                     {"rules_failed", process->rules_failed}});
        }
        checking_.reset();
        return reply_({{"instances", instances}});
    }
    const WorkerRegistry::Process* process = registry_.find(instance_);
    if (process == nullptr || !process->is_ready()) return fail("is not ready");
    pid_ = process->pid;
    had_rules_ = process->rules_loaded != 0;
    deadline_ = monotonic_time() + 900 * second;
    registry_.order_reload(instance_);
}

void RuleReload::check() {
    const WorkerRegistry::Process* process = registry_.find(instance_);
    if (process == nullptr || process->pid != pid_) return fail("went away while it reloaded");
    if (monotonic_time() > deadline_) return fail("did not finish in 15 minutes");
    if (!process->reloaded) return;
    if (!*process->reloaded) return fail("could not reload, and keeps its old rules");
    if (had_rules_ && process->rules_loaded == 0)
        return fail(fmt::format("now has no rules, and {} failed to load", process->rules_failed));
    log::info("instance {} reloaded: {} rules loaded, {} failed", instance_, process->rules_loaded,
              process->rules_failed);
    ++instance_;
    order();
}

void RuleReload::fail(const std::string& why) {
    const std::string message = fmt::format("instance {} {}. Later instances were left alone. See {}",
                                            instance_, why, settings_.suricata.console_of(instance_));
    log::warning("{}", message);
    checking_.reset();
    reply_(ControlServer::failure(message));
}

}  // namespace idslb
