#include "daemon/workers/rolling_restart.hpp"

#include <csignal>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/units.hpp"
#include "daemon/commands/control_server.hpp"

namespace idslb {

namespace {

constexpr Nanoseconds max_flush = 90 * second;

}  // namespace

struct RollingRestart::Job {
    std::deque<unsigned> instances;
    Nanoseconds drain;
    Done done;
    Answer reply;
    Nanoseconds start_deadline = 0;  // 0 with no successor yet
    Json results = Json::array();

    void answer(const Json& document) {
        if (reply) std::exchange(reply, {})(document);
    }
    // The last of its drains to end drops the last reference.
    static void finish(Job* job) {
        job->answer({{"instances", job->results}});
        delete job;
    }
};

void RollingRestart::tick() {
    if (is_stopped_) return;
    if (starting_ && starting_->start_deadline != 0) {
        check_successor();
    } else if (starting_) {
        start_next();
    }
    if (!drains_.empty() && context_.now() >= next_count_) count_connections();
}

void RollingRestart::restart(const std::vector<unsigned>& instances, Nanoseconds drain, Done done,
                             Answer answer) {
    if (starting_ || is_stopped_)
        throw std::runtime_error(
            "workers are being restarted or stopped already. Try again when that is done");
    starting_ = std::shared_ptr<Job>(
        new Job{{instances.begin(), instances.end()}, drain, done, std::move(answer)}, Job::finish);
    start_next();
}

void RollingRestart::start_next() {
    if (starting_->instances.empty()) {
        const std::shared_ptr<Job> job = std::exchange(starting_, nullptr);
        if (job->done == Done::when_replaced) job->answer({{"instances", job->results}});
        return;
    }
    const unsigned instance = starting_->instances.front();
    starting_->start_deadline = 0;
    if (registry_.slot_table().spare_instances() == 0) return;  // until an old process has gone
    try {
        supervisor_.start_successor(instance);
    } catch (const std::exception& error) {
        return fail(error.what());
    }
    registry_.expect_successor(instance);
    starting_->start_deadline = context_.now() + Supervisor::max_start;
}

std::string RollingRestart::find_fault(const WorkerRegistry::Process* successor) const {
    if (supervisor_.successor().has_exited())
        return "the new Suricata " + supervisor_.successor().describe_exit();
    if (context_.now() > starting_->start_deadline)
        return "the new Suricata was not ready in " + format_duration(Supervisor::max_start);
    if (successor == nullptr || !successor->is_ready()) return "";
    if (successor->rules_loaded != 0) return "";
    // A site may run with no rules at all.
    const WorkerRegistry::Process* old = registry_.find(successor->instance);
    if (successor->rules_failed == 0 && (old == nullptr || old->rules_loaded == 0)) return "";
    return fmt::format("the new Suricata loaded no rules, and {} failed. See {}", successor->rules_failed,
                       context_.settings.suricata.console_of(successor->instance));
}

void RollingRestart::check_successor() {
    const unsigned instance = starting_->instances.front();
    const WorkerRegistry::Process* next = registry_.find(instance, WorkerRegistry::Role::successor);
    if (const std::string fault = find_fault(next); !fault.empty()) {
        if (next != nullptr) registry_.dismiss(next->serial);
        registry_.expect_successor(std::nullopt);
        supervisor_.abandon_successor();
        return fail(fault);
    }
    if (next == nullptr || !next->is_ready()) return;

    const WorkerRegistry::Process* old = registry_.find(instance);
    supervisor_.promote_successor();
    registry_.promote(instance);
    log::info("instance {}: process {} takes the new connections", instance, next->pid);
    if (old != nullptr)
        drains_.push_back({old->serial, old->slots, context_.now() + starting_->drain, starting_,
                           starting_->results.size()});
    starting_->results.push_back({{"instance", instance},
                                  {"old_pid", old != nullptr ? Json(old->pid) : Json()},
                                  {"pid", next->pid},
                                  {"rules_loaded", next->rules_loaded},
                                  {"rules_failed", next->rules_failed},
                                  {"outlasted", 0}});
    starting_->instances.pop_front();
    start_next();
}

void RollingRestart::fail(const std::string& why) {
    const std::string message =
        fmt::format("instance {} was not replaced, and carries on: {}", starting_->instances.front(), why);
    log::warning("{}", message);
    std::exchange(starting_, nullptr)->answer(ControlServer::failure(message));
}

void RollingRestart::drain(const WorkerRegistry::Process& process) {
    drains_.push_back({process.serial, process.slots, context_.now() + default_drain});
}

void RollingRestart::count_connections() {
    next_count_ = UINT64_MAX;
    // A drain that begins during the scan may have gained connections behind it.
    const size_t counted = drains_.size();
    const Nanoseconds start = context_.now();
    context_.path.count_connections([this, counted, start](const WorkerSlots::ConnectionCounts& counts) {
        advance_drains(counted, counts);
        // Scans take no more than a tenth of the control thread's time.
        next_count_ = start + 200 * millisecond + 10 * (context_.now() - start);
    });
}

void RollingRestart::advance_drains(size_t counted, const WorkerSlots::ConnectionCounts& counts) {
    auto drain = drains_.begin();
    for (; counted != 0; --counted) {
        drain->connections = 0;
        for (const uint8_t slot : drain->slots) drain->connections += counts[slot];
        drain = advance(*drain) ? drains_.erase(drain) : std::next(drain);
    }
}

// A drain that began before a change of mode must not keep its connections in the old mode.
bool RollingRestart::is_outdated(const WorkerRegistry::Process& draining) const {
    const Mode mode = context_.settings.mode;
    if (draining.mode == mode) return false;
    if (is_starting()) return false;  // its connections would have to move twice
    return std::ranges::any_of(registry_.processes(), [mode](const WorkerRegistry::Process& other) {
        return other.role == WorkerRole::current && other.is_ready() && other.mode == mode;
    });
}

// Returns whether the process is gone.
bool RollingRestart::advance(Drain& drain) {
    const WorkerRegistry::Process* process = registry_.find_by_serial(drain.serial);
    if (process == nullptr) return true;
    const bool overdue = context_.now() > drain.deadline;
    if (process->dismissed) {
        if (overdue) supervisor_.signal(process->pid, SIGKILL);
    } else if (overdue || drain.connections == 0 || is_outdated(*process)) {
        log::info("instance {}: stopping process {}; {} connections outlasted the drain", process->instance,
                  process->pid, drain.connections);
        if (drain.job) drain.job->results[drain.result]["outlasted"] = drain.connections;
        registry_.dismiss(drain.serial);
        supervisor_.signal(process->pid, SIGCONT);
        drain.deadline = context_.now() + max_flush;
    }
    return false;
}

uint64_t RollingRestart::connections_of(const WorkerRegistry::Process& draining) const {
    const auto found = std::ranges::find(drains_, draining.serial, &Drain::serial);
    return found != drains_.end() ? found->connections : 0;
}

void RollingRestart::stop() {
    is_stopped_ = true;
    const Json stopping = ControlServer::failure("the appliance is stopping");
    if (starting_) starting_->answer(stopping);
    for (const Drain& drain : drains_) {
        if (drain.job) drain.job->answer(stopping);
    }
}

}  // namespace idslb
