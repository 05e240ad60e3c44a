#include "control/supervisor.hpp"

#include <algorithm>
#include <csignal>

#include "base/log.hpp"
#include "base/units.hpp"

namespace idslb {
namespace {

constexpr Nanoseconds first_back_off = 100 * millisecond;
constexpr Nanoseconds longest_back_off = 30 * second;
constexpr Nanoseconds healthy_after = 60 * second;

}  // namespace

Supervisor::Supervisor(EventLoop& loop, const Settings& settings, const RuntimeFolder& folder, bool restarts)
    : loop_(loop),
      settings_(settings),
      folder_(folder),
      restarts_(restarts),
      instances_(settings.suricata.launch ? settings.suricata.instances : 0) {
    for (unsigned number = 0; number < instances_.size(); ++number) start(number);
}

void Supervisor::start(unsigned number) {
    Instance& instance = instances_[number];
    instance.ready = false;
    instance.started = monotonic_time();
    instance.process = std::make_unique<SuricataProcess>(settings_, folder_, number);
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
    if (!instance.ever_ready || !restarts_) throw std::runtime_error(news);
    start_later(number, news);
}

void Supervisor::start_later(unsigned number, const std::string& why) {
    Instance& instance = instances_[number];
    if (monotonic_time() - instance.started > healthy_after) instance.back_off = 0;
    instance.back_off = std::clamp(instance.back_off * 2, first_back_off, longest_back_off);
    log::warning("{}. Starting it again in {}", why, format_duration(instance.back_off));
    instance.waiting = loop_.every(instance.back_off, [this, number] {
        try {
            start(number);
        } catch (const std::exception& error) {
            start_later(number, error.what());
        }
    });
}

void Supervisor::note_ready(unsigned instance) {
    if (instance < instances_.size()) instances_[instance].ready = instances_[instance].ever_ready = true;
}

void Supervisor::kill(unsigned instance) {
    if (instance < instances_.size() && instances_[instance].process)
        instances_[instance].process->signal(SIGKILL);
}

void Supervisor::stop() {
    for (Instance& instance : instances_) {
        if (!instance.process) {
            instance.waiting.reset();
        } else {
            instance.process->signal(instance.ready ? SIGCONT
                                                    : SIGKILL);  // one that is not ready has nothing to flush
        }
    }
}

bool Supervisor::all_exited() const {
    return std::ranges::none_of(instances_,
                                [](const Instance& instance) { return instance.process != nullptr; });
}

}  // namespace idslb
