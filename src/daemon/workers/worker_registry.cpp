#include "daemon/workers/worker_registry.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/units.hpp"
#include "idslb/client.h"

namespace idslb {

namespace {

void warn_of_missing_rules(const WorkerRegistry::Process& process, const SuricataSettings& suricata) {
    if (!suricata.expects_rules() || (process.rules_loaded != 0 && process.rules_failed == 0)) return;
    log::warning("instance {} has {}. See {}", process.instance,
                 process.rules_loaded == 0 ? "no rules, so it detects nothing" : "rules that failed to load",
                 suricata.console_of(process.instance));
}

bool is_text_piece(Bytes message) {
    if (message.size() < offsetof(idslb_text_piece, text)) return false;
    const auto kind = load<uint32_t>(message, offsetof(idslb_text_piece, kind));
    return kind == IDSLB_FAILING_OUTPUTS || kind == IDSLB_RULE_LIST || kind == IDSLB_LANE_FACTS;
}

WorkerEvent event_of(const SlotStats& slot) {
    if (slot.cut_off) return WorkerEvent::cut_off;
    if (slot.frozen) return WorkerEvent::seen_frozen;
    return slot.open ? WorkerEvent::seen_open : WorkerEvent::seen_closed;
}

}  // namespace

bool WorkerRegistry::Process::is_ready() const {
    return !threads.empty() && std::ranges::all_of(threads, [](WorkerState state) {
        return state == WorkerState::ready || state == WorkerState::frozen;
    });
}

bool WorkerRegistry::Process::note(size_t thread, WorkerEvent event) {
    const auto next = next_state(threads[thread], event);
    threads[thread] = next.value_or(threads[thread]);
    return next.has_value();
}

void WorkerRegistry::Process::note_all(WorkerEvent event) {
    for (size_t thread = 0; thread < threads.size(); ++thread) note(thread, event);
}

WorkerState WorkerRegistry::Process::seen_state(size_t thread, std::span<const SlotStats> seen) const {
    return next_state(threads[thread], event_of(seen[slots[thread]])).value_or(threads[thread]);
}

WorkerRegistry::WorkerRegistry(EventLoop& loop, const WorkerContext& context)
    : loop_(loop),
      settings_(context.settings),
      context_(context),
      path_(context.path),
      slot_table_(path_, settings_.suricata.instances, settings_.suricata.threads) {}

void WorkerRegistry::admit(Fd socket, pid_t pid) {
    if (processes_.size() >= size_t{4} * max_workers) return;
    Process& process = processes_.emplace_back(std::move(socket));
    process.pid = pid;
    process.serial = ++connections_;
    process.subscription =
        loop_.when_readable(process.socket.get(), [this, &process] { read_messages(process); });
}

void WorkerRegistry::read_messages(Process& process) {
    for (;;) {
        std::array<uint8_t, sizeof(idslb_text_piece)> buffer{};
        const ssize_t size = recv(process.socket.get(), buffer.data(), buffer.size(), 0);
        if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
        if (size <= 0) return remove(process);
        const Bytes message(buffer.data(), static_cast<size_t>(size));
        if (!process.slots.empty()) {
            take_report(process, message);
            continue;
        }
        greet(process, message);
        if (process.slots.empty()) return remove(process);
    }
}

std::string WorkerRegistry::find_objection(Bytes message, unsigned& instance) const {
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
    const Role role = succeeding_ == instance ? Role::successor : Role::current;
    if (role == Role::successor && slot_table_.spare_instances() == 0) return "there are no spare slots";
    if (const Process* holder = find(instance, role))
        return fmt::format("process {} is instance {} already", holder->pid, instance);
    return "";
}

void WorkerRegistry::greet(Process& process, Bytes message) {
    if (const std::string objection = find_objection(message, process.instance); !objection.empty()) {
        if (process.instance != IDSLB_NO_INSTANCE)
            log::warning("refused a worker (process {}): {}", process.pid, objection);
        idslb_refusal refusal{idslb_own_preamble(), {}};
        objection.copy(refusal.reason, sizeof refusal.reason - 1);
        send(process.socket.get(), &refusal, sizeof refusal, MSG_NOSIGNAL);
        return;
    }
    process.mode = settings_.mode;
    if (succeeding_ == process.instance) process.role = Role::successor;
    process.slots = process.role == Role::successor ? slot_table_.take_spare()
                                                    : slot_table_.slots_of_instance(process.instance);
    const idslb_welcome welcome = path_.prepare(process.instance, process.slots);
    process.threads.assign(process.slots.size(), WorkerState::starting);
    send(process.socket.get(), &welcome, sizeof welcome, MSG_NOSIGNAL);
}

void WorkerRegistry::take_report(Process& process, Bytes message) {
    if (process.has(WorkerState::cut_off)) return;
    if (is_text_piece(message)) return take_text_piece(process, message);
    const auto report =
        message.size() == sizeof(idslb_report) ? load<idslb_report>(message, 0) : idslb_report{};
    const uint32_t kind = report.thread < process.threads.size() ? report.kind : 0;
    if (kind == IDSLB_LEAVING) {
        process.note(report.thread, WorkerEvent::reported_leaving);
        return path_.leave(process.slots[report.thread]);
    }
    if (kind == IDSLB_ATTACHED) {
        process.attached = true;
    } else if (kind == IDSLB_RELOADED || kind == IDSLB_NOT_RELOADED) {
        process.reloaded = kind == IDSLB_RELOADED;
        process.keeps_old_rules = kind == IDSLB_NOT_RELOADED;
    } else if (kind == IDSLB_READY && process.note(report.thread, WorkerEvent::reported_ready)) {
        take_ready(process, report);
    } else {
        return cut_off(process, "sent a malformed report");
    }
    process.rules_loaded = report.rules_loaded;
    process.rules_failed = report.rules_failed;
    if (process.is_ready() && kind != IDSLB_NOT_RELOADED) warn_of_missing_rules(process, settings_.suricata);
}

void WorkerRegistry::take_text_piece(Process& process, Bytes message) {
    constexpr size_t longest_text = 256 << 20;
    const Bytes piece = message.subspan(offsetof(idslb_text_piece, text));
    if (process.unfinished_text.size() > longest_text) return cut_off(process, "sent a report with no end");
    process.unfinished_text.append(piece.begin(), piece.end());
    if (load<uint32_t>(message, offsetof(idslb_text_piece, is_last)) == 0) return;
    std::string text = std::exchange(process.unfinished_text, {});
    const auto kind = load<uint32_t>(message, offsetof(idslb_text_piece, kind));
    if (kind == IDSLB_FAILING_OUTPUTS) {
        process.failing_outputs = std::move(text);
    } else if (kind == IDSLB_LANE_FACTS) {
        process.lane_facts = LaneFacts::read(text);
        lane_facts_ = process.lane_facts;
    } else {
        process.newly_failed_rules = rule_failures_.judge(text);
        process.keeps_old_rules = false;
        // Commands on Suricata's own socket change its tenants, and with them its rules.
        if (const auto counts = counts_of_rule_list(text))
            std::tie(process.rules_loaded, process.rules_failed) = *counts;
    }
}

void WorkerRegistry::take_ready(Process& process, const idslb_report& report) {
    path_.follow(process.instance, report);
    if (!process.dismissed) path_.open(process.slots[report.thread]);
    if (!process.is_ready()) return;
    log::info("instance {} is ready: process {}, {} rules loaded, {} failed", process.instance, process.pid,
              report.rules_loaded, report.rules_failed);
    if (on_ready && process.role == Role::current) on_ready(process.instance);
}

void WorkerRegistry::vacate(unsigned instance, const Slots& slots_of_instance) {
    Process* process = find_to_change(instance, Role::current);
    if (process == nullptr) return slot_table_.give_back(slots_of_instance);
    process->role = Role::draining;
    path_.drain(slots_of_instance);
}

void WorkerRegistry::promote(unsigned instance) {
    Process& next = *find_to_change(instance, Role::successor);
    const Slots old_slots = slot_table_.slots_of_instance(instance);
    slot_table_.move_instance(instance, next.slots);
    vacate(instance, old_slots);
    next.role = Role::current;
    succeeding_.reset();
}

void WorkerRegistry::resize(unsigned instances) {
    std::map<unsigned, Slots> removed;
    for (unsigned instance = instances; instance < slot_table_.instances(); ++instance)
        removed[instance] = slot_table_.slots_of_instance(instance);
    slot_table_.resize(instances);
    for (const auto& [instance, slots_of_instance] : removed) vacate(instance, slots_of_instance);
}

void WorkerRegistry::order_reload(uint64_t serial) {
    Process& process = *std::ranges::find(processes_, serial, &Process::serial);
    process.reloaded.reset();
    const uint8_t order = IDSLB_RELOAD_RULES;
    send(process.socket.get(), &order, sizeof order, MSG_NOSIGNAL);
}

size_t WorkerRegistry::order_reopening() {
    const uint8_t order = IDSLB_REOPEN_LOGS;
    return std::ranges::count_if(processes_, [&order](const Process& process) {
        return process.is_ready() && send(process.socket.get(), &order, sizeof order, MSG_NOSIGNAL) > 0;
    });
}

void WorkerRegistry::review() {
    const std::vector<SlotStats> seen = path_.read();
    for (Process& process : processes_) {
        for (size_t thread = 0; thread < process.slots.size(); ++thread) {
            const SlotStats& slot = seen[process.slots[thread]];
            if (slot.cut_off && !process.has(WorkerState::cut_off))
                cut_off(process, "gave a verdict out of turn");
            process.note(thread, event_of(slot));
        }
        end_if_hung(process);
    }
}

// One that someone else started is theirs to end.
void WorkerRegistry::end_if_hung(Process& process) {
    const Nanoseconds now = context_.now();
    if (!process.has(WorkerState::frozen)) {
        process.frozen_since = 0;
    } else if (process.frozen_since == 0) {
        process.frozen_since = now;
    } else if (settings_.suricata.launch && now - process.frozen_since >= settings_.failure.hung_timeout) {
        cut_off(process, "has been frozen for " + format_duration(settings_.failure.hung_timeout));
    }
}

void WorkerRegistry::probe() {
    Slots slots;
    for (const Process& process : processes_) {
        if (settings_.suricata.launch && !process.dismissed)
            slots.insert(slots.end(), process.slots.begin(), process.slots.end());
    }
    path_.probe(slots);
}

void WorkerRegistry::cut_off(Process& process, std::string_view reason) {
    log::warning("instance {} (process {}) {}, and is cut off", process.instance, process.pid, reason);
    process.note_all(WorkerEvent::cut_off);
    path_.cut_off(process.slots);
    shutdown(process.socket.get(), SHUT_WR);
    if (on_cut_off) on_cut_off(process.pid);
}

void WorkerRegistry::remove(Process& process) {
    if (!process.slots.empty()) {
        path_.reclaim(process.slots);
        if (process.role != Role::current) slot_table_.give_back(process.slots);
        if (!process.dismissed)
            log::warning("instance {} (process {}) is gone", process.instance, process.pid);
    }
    processes_.remove_if([&process](const Process& each) { return &each == &process; });
}

void WorkerRegistry::give_up_on_all() {
    for (Process& process : processes_) {
        process.note_all(WorkerEvent::cut_off);
        path_.cut_off(process.slots);
    }
}

void WorkerRegistry::dismiss(uint64_t serial) {
    for (Process& process : processes_) {
        if (process.serial != serial) continue;
        for (const uint8_t slot : process.slots) path_.leave(slot);
        process.dismissed = true;
        shutdown(process.socket.get(), SHUT_WR);
    }
}

void WorkerRegistry::dismiss_all() {
    processes_.remove_if([](const Process& process) { return process.slots.empty(); });
    for (Process& process : processes_) {
        process.dismissed = true;
        shutdown(process.socket.get(), SHUT_WR);
    }
}

const WorkerRegistry::Process* WorkerRegistry::find(unsigned instance, Role role) const {
    const auto found = std::ranges::find_if(processes_, [=](const Process& process) {
        return !process.slots.empty() && process.instance == instance && process.role == role;
    });
    return found != processes_.end() ? &*found : nullptr;
}

const WorkerRegistry::Process* WorkerRegistry::find_by_serial(uint64_t serial) const {
    const auto found = std::ranges::find(processes_, serial, &Process::serial);
    return found != processes_.end() ? &*found : nullptr;
}

bool WorkerRegistry::all_ready() const {
    return std::ranges::count_if(processes_, [](const Process& process) {
               return process.role == Role::current && process.is_ready();
           }) == settings_.suricata.instances;
}

}  // namespace idslb
