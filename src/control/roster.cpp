#include "control/roster.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/unix_socket.hpp"
#include "control/welcome.hpp"
#include "idslb/client.h"

namespace idslb {

bool Roster::Process::is_ready() const {
    return !cut_off && !threads.empty() &&
           std::ranges::count(threads, ThreadState::ready) == std::ssize(threads);
}

Roster::Roster(EventLoop& loop, const Settings& settings, const CorePlan& plan, const RuntimeFolder& folder,
               Datapath& datapath)
    : loop_(loop),
      settings_(settings),
      plan_(plan),
      folder_(folder),
      datapath_(datapath),
      listener_(listen_unix(folder.path() + "/" IDSLB_ATTACH_SOCKET, SOCK_SEQPACKET)),
      listening_(loop.when_readable(listener_.get(), [this] { accept_connections(); })) {}

void Roster::accept_connections() {
    while (Fd socket{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
        if (processes_.size() >= size_t{4} * max_workers) continue;
        ucred peer{};
        socklen_t size = sizeof peer;
        getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
        Process& process = processes_.emplace_back(std::move(socket));
        process.pid = peer.pid;
        process.subscription =
            loop_.when_readable(process.socket.get(), [this, &process] { read_messages(process); });
    }
}

void Roster::read_messages(Process& process) {
    for (;;) {
        std::array<uint8_t, 512> buffer{};
        const ssize_t size = recv(process.socket.get(), buffer.data(), buffer.size(), 0);
        if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
        if (size <= 0) return remove(process);
        const Bytes message(buffer.data(), static_cast<size_t>(size));
        if (!process.seats.empty()) {
            take_report(process, message);
            continue;
        }
        greet(process, message);
        if (process.seats.empty()) return remove(process);
    }
}

std::string Roster::find_objection(Bytes message, unsigned& instance) const {
    const idslb_preamble own = idslb_own_preamble();
    const idslb_preamble theirs =
        message.size() >= sizeof own ? load<idslb_preamble>(message, 0) : idslb_preamble{};
    std::array<char, sizeof idslb_refusal::reason> mismatch{};
    if (!idslb_preambles_match(&own, &theirs, mismatch.data(), mismatch.size())) return mismatch.data();
    if (message.size() != sizeof(idslb_hello)) return "its hello has the wrong size";

    const unsigned instances = settings_.suricata.instances;
    instance = load<idslb_hello>(message, 0).instance;
    if (instance == IDSLB_ANY_INSTANCE) {
        for (instance = 0; instance < instances && find(instance) != nullptr;) ++instance;
        if (instance == instances)
            return fmt::format("all {} instances are attached already. Raise suricata.instances", instances);
    }
    if (instance >= instances)
        return fmt::format("there is no instance {}: they are 0 to {}", instance, instances - 1);
    if (const Process* holder = find(instance))
        return fmt::format("process {} is instance {} already", holder->pid, instance);
    return "";
}

void Roster::greet(Process& process, Bytes message) {
    if (const std::string objection = find_objection(message, process.instance); !objection.empty()) {
        log::warning("refused a worker (process {}): {}", process.pid, objection);
        idslb_refusal refusal{idslb_own_preamble(), {}};
        objection.copy(refusal.reason, sizeof refusal.reason - 1);
        send(process.socket.get(), &refusal, sizeof refusal, MSG_NOSIGNAL);
        return;
    }
    idslb_welcome welcome = make_welcome(settings_, plan_, process.instance, datapath_.wiring().replay);
    welcome.shared = datapath_.shared().header();
    folder_.eal_prefix().copy(welcome.file_prefix, sizeof welcome.file_prefix - 1);
    for (unsigned thread = 0; thread < welcome.thread_count; ++thread) {
        const auto seat = static_cast<uint8_t>(process.instance * welcome.thread_count + thread);
        datapath_.prepare_seat(seat);
        process.seats.push_back(seat);
        welcome.seats[thread] = seat;
    }
    process.threads.assign(process.seats.size(), ThreadState::starting);
    send(process.socket.get(), &welcome, sizeof welcome, MSG_NOSIGNAL);
}

void Roster::take_report(Process& process, Bytes message) {
    if (process.cut_off) return;
    const auto report =
        message.size() == sizeof(idslb_report) ? load<idslb_report>(message, 0) : idslb_report{};
    ThreadState* state = report.thread < process.threads.size() ? &process.threads[report.thread] : nullptr;
    if (state != nullptr && report.kind == IDSLB_LEAVING) {
        *state = ThreadState::leaving;
        datapath_.leave_seat(process.seats[report.thread]);
        return;
    }
    if (state == nullptr || report.kind != IDSLB_READY || *state != ThreadState::starting)
        return cut_off(process, "sent a malformed report");

    *state = ThreadState::ready;
    generation_ = generation_ % UINT16_MAX + 1;
    datapath_.open_seat(process.seats[report.thread], generation_);
    if (!process.is_ready()) return;
    log::info("instance {} is ready: process {}, {} rules loaded, {} failed", process.instance, process.pid,
              report.rules_loaded, report.rules_failed);
    if (on_ready) on_ready(process.instance);
}

void Roster::review(const Readings& readings) {
    for (Process& process : processes_) {
        const auto is_cut_off = [&readings](uint8_t seat) { return readings.seats[seat].cut_off; };
        if (!process.cut_off && std::ranges::any_of(process.seats, is_cut_off))
            cut_off(process, "gave a verdict out of turn");
    }
}

void Roster::cut_off(Process& process, std::string_view reason) {
    log::warning("instance {} (process {}) {}, and is cut off", process.instance, process.pid, reason);
    process.cut_off = true;
    datapath_.cut_off_seats(process.seats);
    shutdown(process.socket.get(), SHUT_WR);
    if (on_cut_off) on_cut_off(process.instance);
}

void Roster::remove(Process& process) {
    if (!process.seats.empty()) {
        datapath_.reclaim_seats(process.seats);
        if (!dismissed_) log::warning("instance {} (process {}) is gone", process.instance, process.pid);
    }
    processes_.remove_if([&process](const Process& each) { return &each == &process; });
}

void Roster::give_up_on_all() {
    for (Process& process : processes_) {
        process.cut_off = true;
        datapath_.cut_off_seats(process.seats);
    }
}

void Roster::dismiss_all() {
    dismissed_ = true;
    listening_.reset();
    listener_ = {};
    processes_.remove_if([](const Process& process) { return process.seats.empty(); });
    for (const Process& process : processes_) shutdown(process.socket.get(), SHUT_WR);
}

const Roster::Process* Roster::find(unsigned instance) const {
    const auto found = std::ranges::find_if(processes_, [instance](const Process& process) {
        return !process.seats.empty() && process.instance == instance;
    });
    return found != processes_.end() ? &*found : nullptr;
}

bool Roster::all_ready() const {
    return std::ranges::count_if(processes_, &Process::is_ready) == settings_.suricata.instances;
}

std::vector<WorkerStatus> Roster::status(const Readings& readings) const {
    static constexpr auto state_names = std::to_array<std::string_view>({"starting", "ready", "leaving"});
    std::vector<WorkerStatus> workers;
    for (unsigned worker = 0; worker < settings_.suricata.workers(); ++worker) {
        const unsigned instance = worker / settings_.suricata.threads;
        const unsigned thread = worker % settings_.suricata.threads;
        const Process* process = find(instance);
        const SeatReading& seat = readings.seats[worker];
        const std::string_view state = process == nullptr ? "absent"
                                       : seat.cut_off     ? "cut_off"
                                       : seat.frozen
                                           ? "frozen"
                                           : state_names.at(static_cast<size_t>(process->threads[thread]));
        workers.push_back({instance, thread, process != nullptr ? process->pid : 0, state, seat.inspected,
                           seat.missed, seat.loans});
    }
    return workers;
}

}  // namespace idslb
