#pragma once

#include "daemon/stats/health.hpp"
#include "daemon/workers/worker_manager.hpp"

namespace idslb {

class LinkWatch;
class RuleManager;

// Gathers the facts for Health. All that it can reach is const.
class HealthWatch : Pinned {
public:
    struct Sources {
        const Settings& settings;
        const Datapath& datapath;
        const WorkerManager& workers;
        const RuleManager& rules;
        const LinkWatch& links;
    };

    explicit HealthWatch(const Sources& sources) : sources_(sources) {}

    // For a part that knows its own trouble, and has a problem() that is empty while there is none.
    template <typename Part>
    void watch(Condition condition, const Part& part) {
        parts_.emplace_back(condition, [&part] { return std::string(part.problem()); });
    }

    const Health& review(const Stats& stats);
    void note_stopping() { is_stopping_ = true; }
    void note_ports_shut() { ports_are_shut_ = true; }

private:
    HealthFacts gather(const Stats& stats) const;
    void gather_ports(const Stats& stats, HealthFacts& facts) const;
    void gather_copies(HealthFacts& facts) const;

    Sources sources_;
    std::vector<std::pair<Condition, std::function<std::string()>>> parts_;
    Health health_;
    bool is_stopping_ = false;
    bool ports_are_shut_ = false;
};

}  // namespace idslb
