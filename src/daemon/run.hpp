#pragma once

#include <string>

#include "config/settings.hpp"

namespace idslb {

struct RunOptions {
    std::string read;  // a capture to replay in place of the ports
    std::string write;
    std::string summary;
};

// Runs until a signal or the capture's end. Throws if it cannot start or fails on the way.
void run_appliance(Settings settings, const RunOptions& options);

}  // namespace idslb
