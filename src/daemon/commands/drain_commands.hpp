#pragma once

#include "daemon/commands/command_table.hpp"
#include "daemon/drain.hpp"

namespace idslb {

// drain and resume.
void add_drain_commands(CommandTable& table, const Settings& settings, RuleManager& rules, Drain& drain);

}  // namespace idslb
