#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace idslb {

// Which RX core owns an address pair: the one that a NIC's symmetric RSS would choose. Under a key
// that repeats every 16 bits, the Toeplitz hash depends only on the XOR of the input's 16-bit words.
class Ownership {
public:
    static constexpr uint16_t rss_key_word = 0x6d5a;

    // `cores[q]` polls queue q. `period` is a power of two that divides every port's RSS table size.
    Ownership(std::vector<uint8_t> cores, uint16_t period);

    uint16_t queue_of_table_entry(size_t entry) const {
        return static_cast<uint16_t>(entry % period_ % cores_.size());
    }
    uint16_t hash(uint16_t address_fold) const {
        return high_[address_fold >> 8] ^ low_[address_fold & 0xff];
    }
    uint8_t owner(uint16_t address_fold) const { return by_hash_[hash(address_fold)]; }
    uint16_t period() const { return period_; }
    const std::vector<uint8_t>& cores() const { return cores_; }

    static constexpr uint16_t max_period = 512;

private:
    std::vector<uint8_t> cores_;
    uint16_t period_;
    std::array<uint16_t, 256> high_{};
    std::array<uint16_t, 256> low_{};
    std::array<uint8_t, max_period> by_hash_{};
};

}  // namespace idslb
