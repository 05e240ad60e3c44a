#include "daemon/workers/supervisor.hpp"

#include <unistd.h>
#include <algorithm>
#include <csignal>

#include "base/log.hpp"
#include "base/units.hpp"
#include "daemon/suricata/log_handover.hpp"

namespace idslb {

Supervisor::Supervisor(EventLoop& loop, const Settings& settings, const RuntimeFolder& folder,
                       Background& background, bool restarts)
    : loop_(loop),
      settings_(settings),
      folder_(folder),
      background_(background),
      restarts_(restarts),
      instances_(settings.suricata.launch ? settings.suricata.instances : 0) {
    for (unsigned number = 0; number < instances_.size(); ++number) {
        keeps_trying() ? try_to_start(number) : start(number);
        if (restarts) prune_logs(number);
    }
    checking_starts_ = loop.every(10 * second, [this] {
        for (const Instance& instance : instances_) {
            if (instance.process && !instance.ready && monotonic_time() - instance.started > max_start)
                instance.process->signal(SIGKILL);
        }
    });
}

void Supervisor::start(unsigned number) {
    Instance& instance = instances_[number];
    instance.ready = false;
    instance.started = monotonic_time();
    SuricataProcess::check_installed(settings_.suricata);
    instance.process = std::make_unique<SuricataProcess>(settings_, folder_, number, log_dir(number));
    watch(number);
}

void Supervisor::try_to_start(unsigned number) {
    if (successor_ && succeeded_ == number) return;  // the timer tries again, unless that one takes over
    try {
        start(number);
    } catch (const std::exception& error) {
        start_later(number, error.what());
    }
}

void Supervisor::watch(unsigned number) {
    Instance& instance = instances_[number];
    instance.process->name_socket(socket_of(number));
    instance.waiting =
        loop_.when_readable(instance.process->exit_event(), [this, number] { note_exit(number); });
}

void Supervisor::note_exit(unsigned number) {
    Instance& instance = instances_[number];
    if (!instance.process->has_exited()) return;
    const std::unique_ptr<SuricataProcess> process = std::move(instance.process);
    instance.waiting.reset();
    if (stopping_ && (process->exited_cleanly() || !instance.ready)) return;
    const std::string news =
        fmt::format("Suricata instance {} {}{}", number, instance.ready ? "" : "failed to start: it ",
                    process->describe_exit());
    if (stopping_) {
        clean_ = false;
        return log::warning("{}", news);
    }
    if (!restarts_ || (!instance.ever_ready && !keeps_trying())) throw std::runtime_error(news);
    ++instance.restarts;
    ++crashes_;
    start_later(number, news);
}

void Supervisor::start_later(unsigned number, const std::string& why) {
    Instance& instance = instances_[number];
    if (!instance.ready) instance.start_failure = why;
    const Nanoseconds wait = instance.back_off.after_exit(monotonic_time() - instance.started);
    log::warning("{}. Starting it again in {}", why, format_duration(wait));
    instance.waiting = loop_.every(wait, [this, number] {
        if (!stopping_) try_to_start(number);
    });
}

void Supervisor::note_ready(unsigned instance) {
    if (instance >= instances_.size()) return;
    instances_[instance].ready = instances_[instance].ever_ready = true;
    instances_[instance].start_failure.clear();
}

std::string Supervisor::start_problem() const {
    const auto failing = std::ranges::find_if(
        instances_, [](const Instance& instance) { return !instance.start_failure.empty(); });
    return failing != instances_.end() ? failing->start_failure : "";
}

void Supervisor::prune_logs(unsigned number) {
    if (settings_.suricata.shares_logs()) return;
    std::vector<std::string> in_use;
    for (const Instance& instance : retired_) in_use.push_back(instance.process->log_dir());
    background_.run(
        [home = log_dir(number), keep = settings_.suricata.keep_retired, in_use] {
            prune_retired_logs(home, keep, in_use);
        },
        [] {}, [](const std::exception& error) { log::warning("cannot delete old logs: {}", error.what()); });
}

SuricataProcess* Supervisor::find(pid_t pid) const {
    SuricataProcess* found = nullptr;
    const auto check = [group = getpgid(pid), &found](const std::unique_ptr<SuricataProcess>& process) {
        if (process && process->pid() == group) found = process.get();
    };
    check(successor_);
    for (const Instance& instance : instances_) check(instance.process);
    for (const Instance& instance : retired_) check(instance.process);
    return found;
}

void Supervisor::signal(pid_t pid, int number) {
    if (const SuricataProcess* process = find(pid)) process->signal(number);
}

std::string Supervisor::socket_of_process(pid_t pid) const {
    const SuricataProcess* process = find(pid);
    return process != nullptr ? process->socket_path() : "";
}

// Its process may finish, and is not started again.
void Supervisor::retire(Instance& instance) {
    instance.waiting.reset();
    if (!instance.ready || !instance.process) return instance.process.reset();
    const auto place = retired_.emplace(retired_.end(), Instance{std::move(instance.process), nullptr});
    place->waiting = loop_.when_readable(place->process->exit_event(), [this, place] {
        if (place->process->has_exited()) retired_.erase(place);
    });
}

void Supervisor::resize(unsigned instances) {
    if (!settings_.suricata.launch) return;
    for (; instances_.size() > instances; instances_.pop_back()) {
        retire(instances_.back());
        unlink(socket_of(static_cast<unsigned>(instances_.size() - 1)).c_str());
    }
    while (instances_.size() < instances) {
        instances_.emplace_back().ever_ready = true;  // its failure must not end the run
        try_to_start(static_cast<unsigned>(instances_.size() - 1));
    }
}

void Supervisor::start_successor(unsigned instance) {
    if (instances_[instance].process && !instances_[instance].ready)
        throw std::runtime_error("it is still starting");
    SuricataProcess::check_installed(settings_.suricata);
    std::string staging = log_dir(instance) + "/next";
    // A handover that failed has left the running process there.
    if (instances_[instance].process && instances_[instance].process->log_dir() == staging) staging += "-2";
    if (settings_.suricata.shares_logs()) staging = log_dir(instance);
    successor_ = std::make_unique<SuricataProcess>(settings_, folder_, instance, staging);
    succeeded_ = instance;
}

void Supervisor::promote_successor() {
    Instance& instance = instances_[succeeded_];
    if (!settings_.suricata.shares_logs())
        hand_over_logs(log_dir(succeeded_), instance.process.get(), *successor_);
    retire(instance);
    instance.process = std::move(successor_);
    instance.started = monotonic_time();
    note_ready(succeeded_);
    watch(succeeded_);
    prune_logs(succeeded_);
}

void Supervisor::abandon_successor() {
    successor_.reset();
}

void Supervisor::stop() {
    successor_.reset();
    for (const Instance& instance : retired_) instance.process->signal(SIGCONT);
    for (Instance& instance : instances_) {
        // One that is not ready has nothing to flush.
        if (instance.process) instance.process->signal(instance.ready ? SIGCONT : SIGKILL);
    }
}

bool Supervisor::all_exited() const {
    return retired_.empty() && std::ranges::none_of(instances_, [](const Instance& instance) {
               return instance.process != nullptr;
           });
}

}  // namespace idslb
