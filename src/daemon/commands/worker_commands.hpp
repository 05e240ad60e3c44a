#pragma once

#include "daemon/commands/command_table.hpp"
#include "daemon/workers/worker_manager.hpp"

namespace idslb {

// Adds restart-workers, reload-rules and reopen-logs.
void add_worker_commands(CommandTable& table, const Settings& settings, WorkerManager& workers);

}  // namespace idslb
