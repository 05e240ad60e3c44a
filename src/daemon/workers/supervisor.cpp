#include "daemon/workers/supervisor.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/log.hpp"
#include "base/units.hpp"

namespace idslb {

Supervisor::Supervisor(const WorkerContext& context)
    : context_(context),
      instances_(context.settings.suricata.launch ? context.settings.suricata.instances : 0) {
    for (unsigned number = 0; number < instances_.size(); ++number) {
        if (keeps_trying()) {
            try_to_start(number);
        } else {
            start(number);
        }
    }
}

void Supervisor::tick() {
    const Nanoseconds now = context_.now();
    for (unsigned number = 0; number < instances_.size(); ++number) {
        const Instance& instance = instances_[number];
        const bool is_starting = instance.process && !instance.ready;
        if (is_starting && now - instance.started > max_start) instance.process->signal(SIGKILL);
        const bool is_due = instance.next_start && now >= *instance.next_start;
        if (is_due && !stopping_) try_to_start(number);
    }
}

std::unique_ptr<WorkerProcess> Supervisor::launch(unsigned number) {
    return context_.launch(number, [this] { collect_exits(); });
}

void Supervisor::start(unsigned number) {
    Instance& instance = instances_[number];
    instance.next_start.reset();
    instance.ready = false;
    instance.started = context_.now();
    instance.process = launch(number);
    instance.process->name_socket(socket_of(number));
}

void Supervisor::try_to_start(unsigned number) {
    // The next tick tries again, unless the successor has taken over.
    if (successor_ && succeeded_ == number) return;
    try {
        start(number);
    } catch (const std::exception& error) {
        start_later(number, error.what());
    }
}

// A successor's exit is left to whoever started it.
void Supervisor::collect_exits() {
    retired_.remove_if([](const auto& process) { return process->has_exited(); });
    for (unsigned number = 0; number < instances_.size(); ++number) {
        const Instance& instance = instances_[number];
        if (instance.process && instance.process->has_exited()) note_exit(number);
    }
}

void Supervisor::note_exit(unsigned number) {
    Instance& instance = instances_[number];
    const std::unique_ptr<WorkerProcess> process = std::move(instance.process);
    if (stopping_ && process->exited_cleanly()) return;
    // One that was not ready had nothing to flush.
    if (stopping_ && !instance.ready) return;
    const std::string news =
        fmt::format("Suricata instance {} {}{}", number, instance.ready ? "" : "failed to start: it ",
                    process->describe_exit());
    if (stopping_) {
        clean_ = false;
        return log::warning("{}", news);
    }
    if (!context_.replaces_lost_workers) throw std::runtime_error(news);
    if (!instance.ever_ready && !keeps_trying()) throw std::runtime_error(news);
    ++instance.restarts;
    ++crashes_;
    start_later(number, news);
}

void Supervisor::start_later(unsigned number, const std::string& why) {
    Instance& instance = instances_[number];
    if (!instance.ready) instance.start_failure = why;
    const Nanoseconds wait = instance.back_off.after_exit(context_.now() - instance.started);
    log::warning("{}. Starting it again in {}", why, format_duration(wait));
    instance.next_start = context_.now() + wait;
}

void Supervisor::note_ready(unsigned instance) {
    if (instance >= instances_.size()) return;
    instances_[instance].ready = true;
    instances_[instance].ever_ready = true;
    instances_[instance].start_failure.clear();
}

std::string Supervisor::start_problem() const {
    const auto failing = std::ranges::find_if(
        instances_, [](const Instance& instance) { return !instance.start_failure.empty(); });
    return failing != instances_.end() ? failing->start_failure : "";
}

WorkerProcess* Supervisor::find(pid_t pid) const {
    if (successor_ && successor_->includes(pid)) return successor_.get();
    for (const Instance& instance : instances_) {
        if (instance.process && instance.process->includes(pid)) return instance.process.get();
    }
    for (const auto& process : retired_) {
        if (process->includes(pid)) return process.get();
    }
    return nullptr;
}

void Supervisor::signal(pid_t pid, int number) {
    if (WorkerProcess* process = find(pid)) process->signal(number);
}

std::string Supervisor::socket_of_process(pid_t pid) const {
    const WorkerProcess* process = find(pid);
    return process != nullptr ? process->socket_path() : "";
}

// Its process may finish, and is not started again.
void Supervisor::retire(Instance& instance) {
    instance.next_start.reset();
    std::unique_ptr<WorkerProcess> process = std::move(instance.process);
    // One that is not ready has nothing to finish, and is killed here.
    if (process && instance.ready) retired_.push_back(std::move(process));
}

void Supervisor::resize(unsigned instances) {
    if (!context_.settings.suricata.launch) return;
    while (instances_.size() > instances) {
        retire(instances_.back());
        instances_.pop_back();
        unlink(socket_of(instances_.size()).c_str());
    }
    while (instances_.size() < instances) {
        instances_.emplace_back().ever_ready = true;  // its failure must not end the run
        try_to_start(static_cast<unsigned>(instances_.size() - 1));
    }
}

void Supervisor::start_successor(unsigned instance) {
    if (instances_[instance].process && !instances_[instance].ready)
        throw std::runtime_error("it is still starting");
    successor_ = launch(instance);
    succeeded_ = instance;
}

void Supervisor::promote_successor() {
    Instance& instance = instances_[succeeded_];
    retire(instance);
    instance.process = std::move(successor_);
    instance.started = context_.now();
    instance.process->name_socket(socket_of(succeeded_));
    note_ready(succeeded_);
}

void Supervisor::stop() {
    successor_.reset();
    for (const auto& process : retired_) process->signal(SIGCONT);
    for (const Instance& instance : instances_) {
        // One that is not ready has nothing to flush.
        if (instance.process) instance.process->signal(instance.ready ? SIGCONT : SIGKILL);
    }
}

bool Supervisor::all_exited() const {
    const auto is_running = [](const Instance& instance) { return instance.process != nullptr; };
    return retired_.empty() && std::ranges::none_of(instances_, is_running);
}

}  // namespace idslb
