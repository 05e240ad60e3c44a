#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace idslb {

// Shares the placement hash's range out among workers, equally to within one bucket. A table for
// n + 1 workers differs from the table for n only in the buckets that the newcomer takes.
class BucketTable {
public:
    static constexpr size_t size = 16384;

    explicit BucketTable(const std::vector<uint8_t>& workers);

    uint8_t worker(uint64_t hash) const { return buckets_[hash % size]; }

private:
    std::array<uint8_t, size> buckets_{};
};

std::vector<uint8_t> numbers_below(size_t count);

}  // namespace idslb
