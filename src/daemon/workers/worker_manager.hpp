#pragma once

#include "daemon/workers/rolling_restart.hpp"
#include "daemon/workers/rule_reload.hpp"

namespace idslb {

// Owns all that is done to workers: attaching, supervision, restarts and reloads. Whatever has to wait goes
// on at its timer's ticks. Others see its parts only as const, so no reader can change a worker.
class WorkerManager : Pinned {
public:
    WorkerManager(EventLoop& loop, WorkerContext context);

    // Called when Suricata reads its yaml or rules anew, at a command or after it had failed to start.
    std::function<void()> on_config_read;

    const WorkerRegistry& registry() const { return registry_; }
    const Supervisor& supervisor() const { return supervisor_; }
    const RollingRestart& rolling_restart() const { return rolling_restart_; }

    // The attach socket and the timer call these.
    void admit(Fd socket, pid_t pid) { registry_.admit(std::move(socket), pid); }
    void tick();

    // The first two throw if one of their kind is under way.
    void restart(const std::vector<unsigned>& instances, Nanoseconds drain, Answer answer);
    void reload_rules(Answer answer);
    // Waits until no reload is under way and no instance is starting. Only the log has its result.
    void reload_rules_soon() { wants_rules_ = true; }
    bool is_reloading_rules() const { return rule_reload_.is_busy(); }
    size_t reopen_logs() { return registry_.order_reopening(); }

    // What new settings mean for the workers.
    struct Change {
        std::vector<std::string> kept;  // the settings that need a restart of the appliance
        std::vector<std::string> warnings;
        unsigned instances_to_replace = 0;
        Nanoseconds drain = 0;
    };
    // A reload of the settings calls these in order. The first throws if `next` cannot be taken now, and
    // the second sets back what there is no room for. The last two come once it is in force.
    void check_change(const Settings& next) const;
    Change begin_change(Settings& next);
    void resize();
    void replace_outdated(const Change& change, const Answer& answer);

    // The settings that begin_change() would set back for lack of room.
    std::vector<std::string> lacking_room_for(const SuricataSettings& next) const;

    // A stop calls these in order, and the second only if workers leave packets unanswered.
    void expect_exits();
    void give_up_on_all() { registry_.give_up_on_all(); }
    void dismiss_all();
    bool are_all_gone() const { return registry_.processes().empty() && supervisor_.all_exited(); }

private:
    void accept_connections();
    void start_wanted_reload();
    void note_ready(unsigned instance);
    void fit_instances(SuricataSettings& next, Change& change) const;

    WorkerContext context_;
    Fd listener_;
    EventLoop::Subscription listening_;
    WorkerRegistry registry_;
    Supervisor supervisor_{context_};
    RollingRestart rolling_restart_{context_, registry_, supervisor_};
    RuleReload rule_reload_{context_, registry_};
    bool wants_rules_ = false;
    bool is_stopping_ = false;
    Nanoseconds next_probe_ = 0;
    EventLoop::Subscription timer_;
};

}  // namespace idslb
