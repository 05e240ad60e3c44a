#pragma once

#include "datapath/datapath.hpp"
#include "flow/flow_table.hpp"

namespace idslb {

// A copy of one entry. Its core went on meanwhile, so the parts may be microseconds apart.
struct ScannedFlow {
    Flow flow;
    const FlowExtra* extra;
    uint16_t idle_seconds;
    bool has_its_worker;

    FlowName name() const;
};

// The control thread reads the RX cores' tables by itself, so that a scan of millions of flows
// costs the packet path nothing.
void for_each_flow(Datapath& datapath, const std::function<void(const ScannedFlow&)>& visit);

// Has each flow that `wanted` accepts changed on its own core, a few hundred at a time.
// Returns for how many `change` returned true.
uint64_t change_flows(Datapath& datapath, const std::function<bool(const ScannedFlow&)>& wanted,
                      const std::function<bool(Receiver&, FlowId)>& change);

}  // namespace idslb
