#pragma once

#include "base/json.hpp"
#include "daemon/workers/worker_registry.hpp"

namespace idslb {

// A copy of what a listing needs besides its entries, so that another thread can write it.
struct ListingNames {
    struct Worker {
        unsigned instance;
        size_t thread;
    };

    ListingNames(Settings running, const Datapath& datapath, const WorkerRegistry& registry)
        : settings(std::move(running)) {
        for (const Rule& rule : datapath.snapshot().rules.rules) rules[rule.id] = rule.name;
        for (const WorkerRegistry::Process& process : registry.processes()) {
            for (size_t thread = 0; thread < process.slots.size(); ++thread)
                workers[process.slots[thread]] = {process.instance, thread};
        }
        for (size_t slot = 0; slot < last_instances.size(); ++slot)
            last_instances[slot] = registry.slot_table().last_instance_in(static_cast<uint8_t>(slot));
    }

    Json rule(RuleId id) const { return rules.contains(id) ? Json(rules.at(id)) : Json(); }

    Settings settings;
    std::map<RuleId, std::string> rules;
    std::map<uint8_t, Worker> workers;  // by slot
    std::array<unsigned, 256> last_instances{};
};

}  // namespace idslb
