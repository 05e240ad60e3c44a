#pragma once

#include "daemon/snapshot_sources.hpp"

namespace idslb {

// Owns the snapshot's sources. Each change builds a new snapshot, and returns once every core has it.
class Publisher : Pinned {
public:
    Publisher(Datapath& datapath, SnapshotSources sources)
        : datapath_(datapath), sources_(std::move(sources)) {}

    const SnapshotSources& sources() const { return sources_; }

    void follow_settings() { publish(); }
    void set_rules(RulesInForce rules);
    void set_slots(std::vector<uint8_t> slots);
    void set_worker_timeouts(const idslb_flow_timeouts& timeouts);
    // This loses the entries of tagged flows, so their connections may be adopted again.
    void set_vlan_tracking(bool tracks);
    void set_earlier_verdicts(std::shared_ptr<const EarlierVerdicts> verdicts);
    // For adopt_window from now on, a connection in mid-stream may be one whose start was missed.
    void start_adopting();

private:
    void publish() { datapath_.publish(make_snapshot(sources_)); }

    Datapath& datapath_;
    SnapshotSources sources_;
};

}  // namespace idslb
