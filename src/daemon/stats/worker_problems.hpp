#pragma once

#include "daemon/stats/health_facts.hpp"
#include "daemon/workers/worker_manager.hpp"

namespace idslb {

// What is amiss with the workers' processes. `seen` is what the RX cores have seen of each slot.
std::vector<HealthFacts::Problem> find_worker_problems(const WorkerManager& workers, const Settings& settings,
                                                       std::span<const SlotStats> seen);

}  // namespace idslb
