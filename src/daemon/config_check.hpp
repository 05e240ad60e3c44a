#pragma once

#include "config/config_file.hpp"

namespace idslb {

// --check. Prints its findings, and returns the exit status. Without `as_json` it throws the errors.
int check_config(const std::string& path, bool as_json);

// The part of the next function that needs nothing of the host but the lists.
void check_ports_and_rules(const Settings& settings);
// Throws InputError if a start would find the config broken. It opens no device.
void check_for_start(const Settings& settings);

// The file, or its last good copy if the file is broken.
ConfigFile config_for_start(const std::string& path);

}  // namespace idslb
