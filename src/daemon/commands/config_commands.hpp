#pragma once

#include "daemon/commands/command_table.hpp"
#include "daemon/workers/worker_manager.hpp"

namespace idslb {

// Adds compare-config, by which --check --json learns what a reload would leave for a restart.
void add_config_commands(CommandTable& table, const Settings& settings, const WorkerManager& workers,
                         Background& background);

}  // namespace idslb
