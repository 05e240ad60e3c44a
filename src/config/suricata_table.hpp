#pragma once

#include <span>

#include "config/suricata_yaml.hpp"

namespace idslb {

enum class Place : uint8_t {
    af_packet,  // a key of an interface in that section
    dpdk,       // likewise
    yaml,       // any other key, by its full name
    option,     // of the command line
    signal,
};

enum class Fate : uint8_t {
    carried,      // it works as before, by itself or by what `init --from` writes for it
    no_meaning,   // leaving it out changes no event and no verdict
    unsupported,  // an option is refused, and a key is named with its consequence
};

// A key as one yaml has it, beside the config that is to stand for it.
struct SettingInUse {
    const std::string& value;
    const SuricataYaml& yaml;
    const Settings& settings;
    const PortSettings* port;  // for a key of an interface
};

// What becomes of one of Suricata's settings under the appliance.
struct SuricataSetting {
    Place place;
    std::string_view name;
    Fate fate;
    // With `is_lost`, the consequence and the remedy. Otherwise the reason for its fate.
    std::string_view words;
    // Whether this value asks for something that this config does not do.
    bool (*is_lost)(const SettingInUse&) = nullptr;
    bool takes_value = false;  // an option that takes the next word
};

// Every key of the af-packet and dpdk sections, every other key that the appliance overrides or stands in
// for, every option and every signal.
std::span<const SuricataSetting> suricata_table();
const SuricataSetting* find_suricata_setting(Place place, std::string_view name);

}  // namespace idslb
