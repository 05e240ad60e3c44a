#pragma once

#include "daemon/commands/flow_rates.hpp"
#include "daemon/commands/requests.hpp"
#include "daemon/workers/worker_registry.hpp"

namespace idslb {

// The commands flows and flow-rates: the heaviest tracked flows that match, and how many match.
class FlowListing : Pinned {
public:
    struct Parts {
        const Settings& settings;
        const Datapath& datapath;
        const WorkerRegistry& registry;
        FlowScanner& scanner;
        Background& background;
    };

    FlowListing(CommandTable& table, EventLoop& loop, const Parts& parts);

private:
    enum class FlowWeight : uint8_t { bytes, rate };

    void take(const Json& request, FlowWeight by, const Reply& reply);
    void list(const std::optional<Filter>& filter, size_t limit, FlowWeight by, const Reply& reply);

    Parts parts_;
    FlowRates rates_;
};

}  // namespace idslb
