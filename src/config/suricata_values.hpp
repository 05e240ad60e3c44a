#pragma once

#include "config/suricata_yaml.hpp"

namespace idslb {

// What the values in a suricata.yaml mean to Suricata, in the appliance's terms. Nothing stands for a value
// that Suricata does not take either.

bool is_true(std::string_view value);
bool is_false(std::string_view value);
std::optional<uint64_t> number_of(const std::string& value);
std::optional<Checksums> checksums_of(std::string_view value);
// What an IPS with this yaml does to a connection that it has not seen open.
ExistingConnections existing_connections_of(const SuricataYaml& yaml);
// With a PCI address in its full form.
std::string device_as_in_settings(const std::string& interface);

}  // namespace idslb
