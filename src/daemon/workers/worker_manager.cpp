#include "daemon/workers/worker_manager.hpp"

#include <sys/socket.h>

#include <csignal>
#include <numeric>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/unix_socket.hpp"
#include "daemon/commands/control_server.hpp"

namespace idslb {
namespace {

// In ticks since the boot. The latest possible if it is unknown.
uint64_t start_time_of(pid_t pid) {
    constexpr size_t field_after_name = 20;
    const std::string stat = read_line("/proc/" + std::to_string(pid) + "/stat");
    const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
    if (fields.size() <= field_after_name) return UINT64_MAX;
    return parse_number<uint64_t>(fields[field_after_name]).value_or(UINT64_MAX);
}

}  // namespace

WorkerManager::WorkerManager(EventLoop& loop, WorkerContext context)
    : context_(std::move(context)),
      listener_(listen_unix(context_.runtime_folder + "/" IDSLB_ATTACH_SOCKET, SOCK_SEQPACKET)),
      listening_(loop.when_readable(listener_.get(), [this] { accept_connections(); })),
      registry_(loop, context_),
      next_probe_(context_.now() + second),
      timer_(loop.every(50 * millisecond, [this] { tick(); })) {
    registry_.on_ready = [this](unsigned instance) { note_ready(instance); };
    registry_.on_cut_off = [this](pid_t pid) { supervisor_.signal(pid, SIGKILL); };
}

void WorkerManager::accept_connections() {
    while (Fd socket{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
        ucred peer{};
        socklen_t size = sizeof peer;
        getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
        // A killed run may have left a Suricata that had yet to attach. It would take the place of ours.
        if (context_.settings.suricata.launch && start_time_of(peer.pid) < start_time_of(getpid())) continue;
        admit(std::move(socket), peer.pid);
    }
}

void WorkerManager::note_ready(unsigned instance) {
    // The yaml may have been mended since the start.
    if (!supervisor_.start_problem().empty() && on_config_read) on_config_read();
    supervisor_.note_ready(instance);
}

// An instance that keeps failing to start is not waited for, so that the log says why nothing was reloaded.
void WorkerManager::start_wanted_reload() {
    if (!wants_rules_ || is_stopping_ || rule_reload_.is_busy()) return;
    if (!registry_.all_ready() && supervisor_.start_problem().empty()) return;
    wants_rules_ = false;
    reload_rules([](const Json&) {});
}

void WorkerManager::tick() {
    registry_.review();
    supervisor_.tick();
    rolling_restart_.tick();
    rule_reload_.tick();
    start_wanted_reload();
    // A probe finds a hung worker, which is of use only if another can take its place.
    if (is_stopping_ || !context_.replaces_lost_workers) return;
    if (context_.now() < next_probe_) return;
    next_probe_ = context_.now() + second;
    registry_.probe();
}

void WorkerManager::restart(const std::vector<unsigned>& instances, Nanoseconds drain, Answer answer) {
    rolling_restart_.restart(instances, drain, RollingRestart::Done::when_drained, std::move(answer));
    if (on_config_read) on_config_read();
}

void WorkerManager::reload_rules(Answer answer) {
    rule_reload_.start(std::move(answer));
    if (on_config_read) on_config_read();
}

void WorkerManager::check_change(const Settings& next) const {
    const Settings& running = context_.settings;
    if (next.mode == running.mode && next.suricata.threads == running.suricata.threads) return;
    if (rolling_restart_.is_starting())
        throw std::runtime_error("mode and threads cannot change while workers are being restarted");
}

// Suricata learns its mode and its number of threads only when it starts.
WorkerManager::Change WorkerManager::begin_change(Settings& next) {
    const SuricataSettings& running = context_.settings.suricata;
    Change change;
    if (next.suricata.threads != running.threads && !registry_.set_threads(next.suricata.threads)) {
        next.suricata.threads = running.threads;
        change.kept.emplace_back("suricata.threads");
    }
    const bool changes_mode = next.mode != context_.settings.mode;
    const bool changes_threads = next.suricata.threads != running.threads;
    if (changes_mode && !running.launch)
        change.warnings.emplace_back("workers learn the mode when they attach, so restart them");
    fit_instances(next.suricata, change);
    if (running.launch && (changes_mode || changes_threads)) {
        change.instances_to_replace = std::min(next.suricata.instances, running.instances);
        // A process in the old mode would go on letting attacks through, so connections move at once.
        change.drain = changes_mode ? 0 : RollingRestart::default_drain;
    }
    return change;
}

void WorkerManager::fit_instances(SuricataSettings& next, Change& change) const {
    const unsigned running = context_.settings.suricata.instances;
    if (next.instances == running) return;
    if (rolling_restart_.is_busy()) {
        next.instances = running;
        change.warnings.emplace_back(
            "suricata.instances was left as it was, because workers are starting or draining. Reload again "
            "afterwards");
        return;
    }
    if (!registry_.slot_table().has_room_for(next.instances)) {
        next.instances = running;
        change.kept.emplace_back("suricata.instances");
    }
}

std::vector<std::string> WorkerManager::lacking_room_for(const SuricataSettings& next) const {
    const SuricataSettings& running = context_.settings.suricata;
    SlotTable trial = registry_.slot_table();
    std::vector<std::string> names;
    if (next.threads != running.threads && !trial.set_threads(next.threads))
        names.emplace_back("suricata.threads");
    if (next.instances != running.instances && !trial.has_room_for(next.instances))
        names.emplace_back("suricata.instances");
    return names;
}

void WorkerManager::resize() {
    const unsigned before = registry_.slot_table().instances();
    const unsigned instances = context_.settings.suricata.instances;
    if (instances == before) return;
    for (unsigned removed = instances; removed < before; ++removed) {
        if (const WorkerRegistry::Process* process = registry_.find(removed))
            rolling_restart_.drain(*process);
    }
    registry_.resize(instances);
    supervisor_.resize(instances);
}

void WorkerManager::replace_outdated(const Change& change, const Answer& answer) {
    if (change.instances_to_replace == 0) return answer(Json::object());
    std::vector<unsigned> instances(change.instances_to_replace);
    std::iota(instances.begin(), instances.end(), 0);
    try {
        rolling_restart_.restart(instances, change.drain, RollingRestart::Done::when_replaced, answer);
    } catch (const std::exception& error) {
        answer(ControlServer::failure(error));
    }
}

void WorkerManager::expect_exits() {
    is_stopping_ = true;
    supervisor_.expect_exits();
    rolling_restart_.stop();
}

void WorkerManager::dismiss_all() {
    listening_.reset();
    listener_ = {};
    registry_.dismiss_all();
    supervisor_.stop();
}

}  // namespace idslb
