#pragma once

#include <memory>

#include "config/settings.hpp"
#include "policy/bucket_table.hpp"
#include "policy/placement.hpp"

namespace idslb {

// All that the control thread may change while packets flow. Immutable once published.
struct Snapshot {
    Parser parser;
    PlacementHash placement;
    std::vector<std::shared_ptr<const BucketTable>> buckets;  // for each link
    std::vector<uint8_t> seats;                               // where each worker's new flows go
    FailureSettings failure;
    FlowTimeouts timeouts;
};

}  // namespace idslb
