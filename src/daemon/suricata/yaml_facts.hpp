#pragma once

#include "base/background.hpp"
#include "config/settings.hpp"

namespace idslb {

struct Appliance;

// What the appliance itself needs from suricata.yaml.
struct YamlFacts {
    // Runs Suricata and reads the rule files, so it is for another thread. Nothing if the yaml is broken.
    static std::optional<YamlFacts> read(const Settings& settings);

    std::string command_socket;
    uint16_t community_seed = 0;
    std::string warning;
};

// Keeps the appliance in step with them.
class YamlFollower : Pinned {
public:
    YamlFollower(EventLoop& loop, Appliance& appliance) : appliance_(appliance), reading_(loop) {}

    void read_again();
    void follow(const std::optional<YamlFacts>& facts);

private:
    Appliance& appliance_;
    Background reading_;
    bool is_reading_ = false;
    uint16_t community_seed_ = 0;
};

}  // namespace idslb
