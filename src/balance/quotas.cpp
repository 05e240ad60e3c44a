#include "balance/quotas.hpp"

#include <numeric>

#include "balance/shedding.hpp"

namespace idslb {

Quotas::Quotas(const ChannelShape& shape)
    : shape_(shape), wanted_(shape.slots, std::vector<uint32_t>(shape.cores, shape.quota)) {}

void Quotas::set_cores(uint8_t slot, const std::set<uint8_t>& cores) {
    // Without groups, the rings hold no more than an even share.
    if (shape_.largest_quota == shape_.quota) return;
    std::ranges::fill(wanted_[slot], Shedding::least_quota(shape_.largest_quota));
    for (const uint8_t core : cores)
        wanted_[slot][core] =
            Shedding::quota_of_core(shape_.largest_quota, static_cast<uint32_t>(cores.size()));
}

std::vector<uint32_t> Quotas::of_core(uint8_t core) const {
    uint64_t fullest_slot = 0;
    for (const std::vector<uint32_t>& slot : wanted_)
        fullest_slot = std::max(fullest_slot, std::accumulate(slot.begin(), slot.end(), uint64_t{0}));
    const uint64_t available = shape_.most_in_flight();
    const uint64_t asked = std::max(slots_taken_ * fullest_slot, available);
    std::vector<uint32_t> quotas;
    quotas.reserve(wanted_.size());
    for (const std::vector<uint32_t>& slot : wanted_)
        quotas.push_back(static_cast<uint32_t>(slot[core] * available / asked));
    return quotas;
}

}  // namespace idslb
