// A worker manager with fake processes, a fake packet path and a clock that the test moves.
#pragma once

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <csignal>
#include <filesystem>

#include "base/json.hpp"
#include "daemon/workers/worker_manager.hpp"
#include "idslb/client.h"

namespace idslb::fakes {

// The test's side of a process. It outlives the manager's handle.
struct Process {
    pid_t pid;
    unsigned instance;
    std::function<void()> on_exit;
    std::vector<int> signals{};
    std::optional<int> status{};
    Fd socket{};
    Slots slots{};

    bool was_killed() const { return std::ranges::count(signals, SIGKILL) != 0; }
    bool was_dismissed() const {
        char byte = 0;
        return recv(socket.get(), &byte, 1, MSG_DONTWAIT | MSG_PEEK) == 0;
    }
    bool takes_reload_order() const {
        uint8_t order = 0;
        return recv(socket.get(), &order, 1, MSG_DONTWAIT) == 1 && order == IDSLB_RELOAD_RULES;
    }
};

class Handle final : public WorkerProcess {
public:
    explicit Handle(Process& process) : process_(process) {}
    ~Handle() override {
        if (!process_.status) process_.signals.push_back(SIGKILL);
    }

    bool includes(pid_t pid) const override { return pid == process_.pid; }
    void signal(int number) override { process_.signals.push_back(number); }
    bool has_exited() override { return process_.status.has_value(); }
    bool exited_cleanly() const override { return process_.status == 0; }
    std::string describe_exit() const override {
        return "exited with status " + std::to_string(process_.status.value_or(0));
    }
    std::string socket_path() const override { return ""; }
    void name_socket(const std::string& /*path*/) const override {}

private:
    Process& process_;
};

class Path final : public WorkerSlots {
public:
    std::vector<SlotStats> seen = std::vector<SlotStats>(8);
    ConnectionCounts connections{};
    Slots new_flows_go_to;  // empty until it changes

    unsigned count() const override { return static_cast<unsigned>(seen.size()); }
    std::vector<SlotStats> read() override { return seen; }
    void count_connections(std::function<void(const ConnectionCounts&)> done) override { done(connections); }
    void send_new_flows_to(const Slots& slots) override { new_flows_go_to = slots; }
    void share_budget(size_t /*slots_taken*/) override {}
    void reset_counts(const Slots& /*slots*/) override {}
    idslb_welcome prepare(unsigned /*instance*/, const Slots& slots) override {
        idslb_welcome welcome{};
        welcome.thread_count = static_cast<uint32_t>(slots.size());
        std::ranges::copy(slots, welcome.seats);
        return welcome;
    }
    void follow(unsigned /*instance*/, const idslb_report& /*readiness*/) override {}
    void open(uint8_t slot) override { seen[slot].open = true; }
    void probe(const Slots& /*slots*/) override {}
    void drain(const Slots& /*slots*/) override {}
    void leave(uint8_t slot) override { seen[slot].open = false; }
    void cut_off(const Slots& slots) override {
        for (const uint8_t slot : slots) seen[slot] = {.cut_off = true};
    }
    void reclaim(const Slots& slots) override {
        for (const uint8_t slot : slots) seen[slot] = {};
    }

    void freeze(const Process& process) { seen[process.slots.front()] = {.frozen = true}; }
};

class WorkerRig : public testing::Test {
protected:
    WorkerRig() {
        settings.mode = Mode::ips;
        settings.suricata.instances = 2;
        if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot make " + folder);
    }
    ~WorkerRig() override {
        manager.reset();
        std::error_code ignored;
        std::filesystem::remove_all(folder, ignored);
    }

    WorkerManager& workers() { return *manager; }

    void start(bool replaces_lost_workers = true) {
        const auto launch = [this](unsigned instance, std::function<void()> on_exit) {
            const auto pid = static_cast<pid_t>(100 + launched.size());
            launched.push_back({pid, instance, std::move(on_exit)});
            return std::make_unique<Handle>(launched.back());
        };
        manager = std::make_unique<WorkerManager>(
            loop,
            WorkerContext{settings, path, launch, [this] { return now; }, folder, replaces_lost_workers});
    }

    void start_ready() {
        start();
        for (Process& process : launched) make_ready(process);
    }

    // Lets the manager read what the processes have sent.
    void deliver() {
        bool has_come_round = false;
        for (int round = 0; round < 4; ++round) {
            has_come_round = false;
            const auto timer = loop.every(0, [&has_come_round] { has_come_round = true; });
            loop.run_until([&has_come_round] { return has_come_round; });
        }
    }

    void pass(Nanoseconds time) {
        now += time;
        workers().tick();
    }

    template <typename Message>
    void send_from(const Process& process, const Message& message) {
        ASSERT_EQ(send(process.socket.get(), &message, sizeof message, MSG_NOSIGNAL),
                  ssize_t{sizeof message});
        deliver();
    }

    void report(const Process& process, idslb_report_kind kind, uint32_t rules = 10, uint32_t thread = 0) {
        idslb_report message{};
        message.kind = kind;
        message.thread = thread;
        message.rules_loaded = rules;
        send_from(process, message);
    }

    void make_ready(Process& process, uint32_t rules = 10) {
        std::array<int, 2> ends{};
        ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()), 0);
        process.socket = Fd(ends[0]);
        workers().admit(Fd(ends[1]), process.pid);
        send_from(process, idslb_hello{idslb_own_preamble(), process.instance});
        idslb_welcome welcome{};
        ASSERT_EQ(recv(process.socket.get(), &welcome, sizeof welcome, 0), ssize_t{sizeof welcome});
        process.slots.assign(welcome.seats, welcome.seats + welcome.thread_count);
        for (uint32_t thread = 0; thread < welcome.thread_count; ++thread)
            report(process, IDSLB_READY, rules, thread);
    }

    void end(Process& process, int status) {
        process.status = status;
        process.socket = {};
        deliver();
        process.on_exit();
    }

    Answer keep_answer() {
        return [this](const Json& document) { answer = document; };
    }
    std::string error() const { return answer.is_object() ? answer.value("error", "") : ""; }

    // As the Reloader does it.
    WorkerManager::Change reload(Settings next) {
        workers().check_change(next);
        WorkerManager::Change change = workers().begin_change(next);
        settings = next;
        workers().resize();
        workers().replace_outdated(change, keep_answer());
        return change;
    }

    std::string folder = testing::TempDir() + "workers-XXXXXX";
    Settings settings;
    EventLoop loop;
    Path path;
    Nanoseconds now = second;
    std::deque<Process> launched;
    Json answer;
    std::unique_ptr<WorkerManager> manager;
};

}  // namespace idslb::fakes
