#include "daemon/suricata/yaml_facts.hpp"

#include "base/log.hpp"
#include "config/lost_settings.hpp"
#include "daemon/suricata/command_socket.hpp"

namespace idslb {

std::optional<YamlFacts> YamlFacts::read(const Settings& settings) {
    const auto yaml = settings.suricata.launch ? SuricataYaml::read(settings) : std::nullopt;
    if (!yaml) return std::nullopt;
    return YamlFacts{yaml->command_socket(), yaml->community_seed(), yaml->warning_of_split_state(settings),
                     Networks::home_net_of(*yaml), name_lost_settings(*yaml, settings)};
}

void YamlFollower::read_again() {
    if (is_reading_) return;
    is_reading_ = true;
    const auto facts = std::make_shared<std::optional<YamlFacts>>();
    const auto done = [this, facts] {
        is_reading_ = false;
        follow(*facts);
    };
    reading_.run([facts, settings = settings_] { *facts = YamlFacts::read(settings); }, done,
                 [done](const std::exception&) { done(); });
}

// Whoever starts Suricata says what is wrong with a broken yaml.
void YamlFollower::follow(const std::optional<YamlFacts>& facts) {
    if (facts) community_seed_ = facts->community_seed;
    event_log_.set_community_seed(community_seed_);
    if (!facts) return;
    if (!facts->warning.empty()) log::warning("{}", facts->warning);
    for (const std::string& lost : facts->lost_settings) {
        if (std::ranges::count(lost_settings_, lost) == 0) log::warning("{}", lost);
    }
    lost_settings_ = facts->lost_settings;
    home_net_ = facts->home_net;
    command_socket_.serve_at(facts->command_socket);
}

}  // namespace idslb
