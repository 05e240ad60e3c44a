#pragma once

#include "daemon/commands/requests.hpp"
#include "daemon/workers/worker_registry.hpp"

namespace idslb {

// The command drops: those that match, the latest first.
class DropListing : Pinned {
public:
    struct Parts {
        const Settings& settings;
        Datapath& datapath;
        const WorkerRegistry& registry;
        Background& background;
    };

    DropListing(CommandTable& table, const Parts& parts);

private:
    void take(const Json& request, const Reply& reply);
    // `since` is wall time.
    void list(const std::optional<Filter>& filter, Nanoseconds since, size_t limit, const Reply& reply);

    Parts parts_;
};

}  // namespace idslb
