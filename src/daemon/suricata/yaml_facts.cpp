#include "daemon/suricata/yaml_facts.hpp"

#include "base/log.hpp"
#include "config/suricata_yaml.hpp"
#include "daemon/appliance.hpp"

namespace idslb {

std::optional<YamlFacts> YamlFacts::read(const Settings& settings) {
    const auto yaml = settings.suricata.launch ? SuricataYaml::read(settings) : std::nullopt;
    if (!yaml) return std::nullopt;
    return YamlFacts{yaml->command_socket(), yaml->community_seed(), yaml->warning_of_split_state(settings)};
}

void YamlFollower::read_again() {
    const Settings& settings = appliance_.settings;
    const bool matters = !appliance_.datapath.queue_map().replay || !settings.event_log.empty() ||
                         settings.suricata.instances > 1;
    if (!matters || std::exchange(is_reading_, true)) return;
    const auto facts = std::make_shared<std::optional<YamlFacts>>();
    const auto done = [this, facts] {
        is_reading_ = false;
        follow(*facts);
    };
    reading_.run([facts, settings] { *facts = YamlFacts::read(settings); }, done,
                 [done](const std::exception&) { done(); });
}

// Whoever starts Suricata says what is wrong with a broken yaml.
void YamlFollower::follow(const std::optional<YamlFacts>& facts) {
    if (facts) community_seed_ = facts->community_seed;
    appliance_.event_log.set_community_seed(community_seed_);
    if (!facts) return;
    if (!facts->warning.empty()) log::warning("{}", facts->warning);
    if (appliance_.stopping || appliance_.datapath.queue_map().replay) return;
    appliance_.command_socket.serve_at(facts->command_socket);
}

}  // namespace idslb
