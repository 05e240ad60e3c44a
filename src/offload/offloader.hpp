#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "offload/flow_cache.hpp"
#include "rules/static_nic_rules.hpp"

namespace idslb {

// The thread that owns all NIC rules.
class Offloader : Pinned {
public:
    struct RuleReport {
        uint64_t placed = 0;  // NIC rules
        bool whole = true;
        uint64_t packets = 0;
        uint64_t bytes = 0;
    };

    struct Report {
        std::vector<OffloadCounters> ports;
        std::map<RuleId, RuleReport> rules;
    };

    // `forwards`: the ports are inline.
    Offloader(std::vector<NicPort> ports, std::vector<OffloadRings*> all_rings, bool forwards);

    NicAbilities abilities(size_t port) const { return ports_[port].abilities(); }
    // Replaces the rules that stand in the NICs whatever the traffic.
    void set_static_rules(std::vector<StaticNicRule> rules);
    Report report() const;
    // A rule counts a packet before the hairpin queue may drop it. `missed` must be newer than `report`.
    void leave_out_missed(Report& report, size_t port, uint64_t missed);
    // Hands the last counts to the RX cores, which must still be running, and removes every rule.
    void finish();

private:
    struct PlacedStaticRule {
        StaticNicRule wanted;
        size_t port;
        PlacedRule rule;
    };

    void run(const std::stop_token& stop);
    void replace_static_rules(const std::vector<StaticNicRule>& wanted);
    void collect(PlacedStaticRule& placed);

    std::vector<NicPort> ports_;
    bool forwards_;
    FlowCache cache_;
    std::list<PlacedStaticRule> static_rules_;
    std::map<RuleId, RuleReport> rule_reports_;
    std::atomic<bool> finishing_ = false;
    std::vector<uint64_t> forwarded_;  // by port, as last reported; the control thread's

    mutable std::mutex lock_;  // for the next two
    std::optional<std::vector<StaticNicRule>> wanted_;
    Report report_;

    std::jthread thread_;
};

}  // namespace idslb
