#pragma once

#include <future>

#include "daemon/rule_manager.hpp"
#include "daemon/suricata/yaml_facts.hpp"
#include "daemon/workers/rolling_restart.hpp"

namespace idslb {

struct Appliance;

// Applies sensor.toml again. What can be slow runs on another thread, and any error changes nothing.
class Reloader : Pinned {
public:
    explicit Reloader(Appliance& appliance) : appliance_(appliance) {}

    // One that is asked for during another follows it, because the files may have changed again.
    void reload(ControlServer::Reply reply);
    void stop();

private:
    struct Loaded {
        Settings settings;
        std::vector<std::string> kept;
        RuleSet rules;
        std::optional<std::vector<Copies::Entry>> copies{};  // if they change
        std::optional<YamlFacts> yaml{};
    };

    // Suricata learns its mode and its number of threads only when it starts.
    struct Replacement {
        unsigned instances = 0;
        Nanoseconds drain = 0;
    };

    using Step = std::function<void()>;

    void start();
    void run_aside(Step work, Step next);
    void check_loaded();
    void refuse_during_restart() const;
    void change_copies(std::vector<Copies::Entry> entries, const Settings& settings, Step next);
    void finish();
    void fail(const std::exception& error);
    RollingRestart::Answer take_clients();
    Json apply(Loaded& loaded, Replacement& replacement);
    void replace_workers(const Replacement& replacement, const Json& result,
                         const RollingRestart::Answer& answer);
    bool resize(unsigned instances);

    Appliance& appliance_;
    std::vector<ControlServer::Reply> serving_;
    std::vector<ControlServer::Reply> waiting_;
    std::shared_ptr<Loaded> loaded_;  // during a reload
    bool has_changed_copies_ = false;
    std::future<void> working_;
    EventLoop::Subscription checking_;
};

// Hands the packet path the settings that it reads and a reload can change, but for the rules.
void publish_settings(const Settings& settings, const CorePlan& plan, Datapath& datapath);

}  // namespace idslb
