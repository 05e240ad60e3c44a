#pragma once

#include <future>

#include "daemon/workers/rolling_restart.hpp"
#include "daemon/rule_manager.hpp"

namespace idslb {

struct Sensor;

// Applies sensor.toml again. Rules compile on a thread of their own, and any error changes nothing.
class Reloader : Pinned {
public:
    explicit Reloader(Sensor& sensor) : sensor_(sensor) {}

    // One that is asked for during another follows it, because the files may have changed again.
    void reload(ControlServer::Reply reply);
    void stop() { checking_.reset(); }

private:
    struct Loaded {
        Settings settings;
        std::vector<std::string> kept;
        RuleSet rules;
    };

    void start();
    void finish();
    Json apply(Loaded loaded);
    bool resize(unsigned instances);

    Sensor& sensor_;
    std::vector<ControlServer::Reply> serving_;
    std::vector<ControlServer::Reply> waiting_;
    std::future<Loaded> loading_;
    EventLoop::Subscription checking_;
};

// Hands the packet path the settings that it reads and a reload can change, but for the rules.
void publish_settings(const Settings& settings, const CorePlan& plan, Datapath& datapath);

}  // namespace idslb
