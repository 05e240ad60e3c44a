#pragma once

#include "config/suricata_yaml.hpp"

namespace idslb {

// A sentence for each thing that the yaml or its rules ask for and this config does not do, with the
// consequence. It may read the rule files.
std::vector<std::string> name_lost_settings(const SuricataYaml& yaml, const Settings& settings);

}  // namespace idslb
