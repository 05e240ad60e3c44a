#pragma once

#include <array>
#include <cstdint>

namespace idslb {

// Folded multiplication under a secret. Unlike CRC or Toeplitz it is not linear, so inputs that
// collide under one seed do not collide under the next.
class KeyedHash {
public:
    explicit KeyedHash(uint64_t seed = 0) {
        for (uint64_t& key : keys_) {
            seed += golden;
            key = fold(fold(seed, seed ^ 0xd1b54a32d192ed03), golden) | 1;
        }
    }

    uint64_t operator()(uint64_t a, uint64_t b, uint64_t c = 0) const {
        return fold(fold(a ^ keys_[0], b ^ keys_[1]) ^ keys_[2], c ^ keys_[3]);
    }

private:
    static constexpr uint64_t golden = 0x9e3779b97f4a7c15;

    static uint64_t fold(uint64_t a, uint64_t b) {
#ifdef __x86_64__
        // GCC passes a 128-bit product through the stack.
        uint64_t high = 0;
        asm("mul %2" : "+a"(a), "=d"(high) : "r"(b) : "cc");
        return a ^ high;
#else
        const __uint128_t product = static_cast<__uint128_t>(a) * b;
        return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
#endif
    }

    std::array<uint64_t, 4> keys_{};
};

}  // namespace idslb
