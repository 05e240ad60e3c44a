#include "config/suricata_yaml.hpp"

#include "base/error.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const idslb::SuricataYaml yaml(std::string(data, data + size));
    yaml.community_seed();
    yaml.command_socket();
    yaml.rule_files({});
    try {
        idslb::parse_settings("mode = \"ids\"\n" + std::string(data, data + size), "/absent/sensor.toml");
    } catch (const idslb::InputError&) {
        return 0;  // the one way to refuse
    }
    return 0;
}
