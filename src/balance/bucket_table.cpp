#include "balance/bucket_table.hpp"

#include <algorithm>
#include <numeric>

namespace idslb {

BucketTable::BucketTable(const std::vector<uint8_t>& workers) {
    using Share = std::vector<uint16_t>;
    std::vector<Share> shares(1, Share(size));
    std::iota(shares[0].begin(), shares[0].end(), 0);
    while (shares.size() < workers.size()) {
        Share taken;
        while (taken.size() < size / (shares.size() + 1)) {
            Share& largest = *std::ranges::max_element(shares, {}, &Share::size);
            taken.push_back(largest.back());
            largest.pop_back();
        }
        shares.push_back(std::move(taken));
    }
    for (size_t i = 0; i < workers.size(); ++i) {
        for (const uint16_t bucket : shares[i]) buckets_[bucket] = workers[i];
    }
}

std::vector<uint8_t> numbers_below(size_t count) {
    std::vector<uint8_t> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
}

}  // namespace idslb
