#pragma once

#include <span>

#include "rules/filter.hpp"

struct idslb_allowances;

namespace idslb {

// One signature is to alert, and not drop, for the flows that match. Like a signature's own header, the
// filter sees the innermost addresses.
class Allowance {
public:
    static const size_t max_in_force;

    // Throws InputError if a worker could not go by the filter.
    Allowance(uint32_t sid, Filter filter);

    uint32_t sid() const { return sid_; }
    const Filter& filter() const { return filter_; }
    bool covers(const FlowName& flow) const { return filter_.matches(FilterInput(flow)); }

private:
    uint32_t sid_;
    Filter filter_;
};

// Workers may be reading `shared` meanwhile.
void share_allowances(std::span<const Allowance> allowances, idslb_allowances& shared);

}  // namespace idslb
