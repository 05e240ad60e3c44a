#pragma once

#include <string>

#include "config/config_file.hpp"

namespace idslb {

struct RunOptions {
    std::string read;  // a capture to replay in place of the ports
    std::string write;
    std::string summary;
};

// Runs until a signal or the capture's end. Throws if it cannot start or fails on the way.
void run_appliance(ConfigFile config, const RunOptions& options);

}  // namespace idslb
