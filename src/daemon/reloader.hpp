#pragma once

#include <future>

#include "daemon/rule_manager.hpp"
#include "daemon/workers/rolling_restart.hpp"

namespace idslb {

struct Appliance;

// Applies sensor.toml again. Rules compile on a thread of their own, and any error changes nothing.
class Reloader : Pinned {
public:
    explicit Reloader(Appliance& appliance) : appliance_(appliance) {}

    // One that is asked for during another follows it, because the files may have changed again.
    void reload(ControlServer::Reply reply);
    void stop() { checking_.reset(); }

private:
    struct Loaded {
        Settings settings;
        std::vector<std::string> kept;
        RuleSet rules;
    };

    // Suricata learns its mode and its number of threads only when it starts.
    struct Replacement {
        unsigned instances = 0;
        Nanoseconds drain = 0;
    };

    void start();
    void finish();
    Json apply(Loaded& loaded, Replacement& replacement);
    void replace_workers(const Replacement& replacement, const Json& result,
                         const RollingRestart::Answer& answer);
    bool resize(unsigned instances);

    Appliance& appliance_;
    std::vector<ControlServer::Reply> serving_;
    std::vector<ControlServer::Reply> waiting_;
    std::future<Loaded> loading_;
    EventLoop::Subscription checking_;
};

// Hands the packet path the settings that it reads and a reload can change, but for the rules.
void publish_settings(const Settings& settings, const CorePlan& plan, Datapath& datapath);

}  // namespace idslb
