#include "balance/ownership.hpp"

#include <bit>

namespace idslb {
namespace {

uint16_t toeplitz(unsigned word) {
    uint16_t hash = 0;
    for (int bit = 0; bit < 16; ++bit) {
        if ((word & (0x8000U >> bit)) != 0) hash ^= std::rotl(Ownership::rss_key_word, bit);
    }
    return hash % Ownership::max_period;
}

}  // namespace

Ownership::Ownership(std::vector<uint8_t> cores, uint16_t period)
    : cores_(std::move(cores)), period_(period) {
    for (unsigned byte = 0; byte < 256; ++byte) {
        high_[byte] = toeplitz(byte << 8);
        low_[byte] = toeplitz(byte);
    }
    for (size_t hash = 0; hash < max_period; ++hash) by_hash_[hash] = cores_[queue_of_table_entry(hash)];
}

}  // namespace idslb
