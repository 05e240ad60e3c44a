#pragma once

#include "base/background.hpp"
#include "config/settings.hpp"
#include "rules/own_networks.hpp"

namespace idslb {

class CommandSocket;
class EventLog;

// What the appliance itself needs from suricata.yaml.
struct YamlFacts {
    // Runs Suricata and reads the rule files, so it is for another thread. Nothing if the yaml is broken.
    static std::optional<YamlFacts> read(const Settings& settings);

    std::string command_socket;
    uint16_t community_seed = 0;
    std::string warning;
    Networks home_net;
    std::vector<std::string> lost_settings;
};

// Keeps the event log and the command socket in step with them.
class YamlFollower : Pinned {
public:
    YamlFollower(const Settings& settings, Background& reading, EventLog& event_log,
                 CommandSocket& command_socket)
        : settings_(settings), reading_(reading), event_log_(event_log), command_socket_(command_socket) {}

    void read_again();
    void follow(const std::optional<YamlFacts>& facts);
    const Networks& home_net() const { return home_net_; }

private:
    const Settings& settings_;
    Background& reading_;
    EventLog& event_log_;
    CommandSocket& command_socket_;
    uint16_t community_seed_ = 0;
    Networks home_net_;
    std::vector<std::string> lost_settings_;  // each is logged once
    bool is_reading_ = false;
};

}  // namespace idslb
