#pragma once

#include "daemon/workers/worker_registry.hpp"

namespace idslb {

// What a process has said of its outputs and its rules, as sentences for `health`. Empty if all is well.
std::string problem_with_outputs(const WorkerRegistry::Process& process);
std::string problem_with_rules(const WorkerRegistry::Process& process, const SuricataSettings& suricata);

}  // namespace idslb
