#pragma once

#include <memory>

#include "balance/bucket_table.hpp"
#include "balance/placement.hpp"
#include "config/settings.hpp"
#include "rules/rule_set.hpp"

namespace idslb {

// All that the control thread may change while packets flow. Immutable once published.
struct Snapshot {
    Parser parser;
    PlacementHash placement;
    std::vector<std::shared_ptr<const BucketTable>> buckets;  // for each link
    std::vector<uint8_t> slots;                               // where each worker's new flows go
    FailureSettings failure;
    FlowTimeouts timeouts;
    RuleSet rules{};
    bool enforcing = true;
    Nanoseconds adopt_until = 0;
    Nanoseconds freeze_timeout = 0;  // 0 is never
};

}  // namespace idslb
