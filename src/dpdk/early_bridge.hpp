#pragma once

#include <memory>
#include <thread>

#include "balance/queue_plan.hpp"
#include "dpdk/kernel_port.hpp"

namespace idslb {

// Forwards between kernel interfaces, uninspected, while DPDK starts and the rules compile. It reads the
// ports' own rings, so the RX cores go on from the very next frame.
class EarlyBridge : Pinned {
public:
    // Only where the packet path would pass every frame too, as it has no worker yet.
    static bool suits(const Settings& settings);

    EarlyBridge(const Settings& settings, const CorePlan& plan,
                const std::vector<std::unique_ptr<Port>>& ports);

    // Returns the counts, by the port that the frames came in on.
    const std::vector<RelayCounts>& stop();

private:
    std::vector<std::pair<KernelPort*, KernelPort*>> ways_;
    std::vector<RelayCounts> counts_;
    std::jthread thread_;
};

}  // namespace idslb
