#pragma once

#include "base/json_fwd.hpp"
#include "cli/doctor/host.hpp"

namespace idslb {

// A sensor.toml for the af-packet or dpdk set-up in a suricata.yaml, and what could not be carried over.
// The yaml stays as it is, so that stock Suricata can still run from it.
Json migrate_config(const Host& host, const std::string& yaml_path);

}  // namespace idslb
