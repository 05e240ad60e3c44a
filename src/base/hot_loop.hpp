#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

// Builds a function for AVX-512, AVX2 and plain x86-64-v2. The loader picks what the CPU can run.
#if defined(__x86_64__) && !defined(__clang__)
#define IDSLB_HOT_LOOP [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define IDSLB_HOT_LOOP
#endif

namespace idslb {

// Takes the cache line from other cores ahead of a store. The builtin only reads it, short of -mprfchw.
inline void prefetch_to_write(const void* address) {
#ifdef __x86_64__
    asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
    __builtin_prefetch(address, 1);
#endif
}

// 0 or 1. The compiler cannot see which, so it cannot turn arithmetic on the result into a branch.
inline size_t without_branch(bool condition) {
    size_t number = condition ? 1 : 0;
    asm("" : "+r"(number));
    return number;
}

// `count` is at most 64.
inline uint64_t first_bits(size_t count) {
    return count == 0 ? 0 : UINT64_MAX >> (64 - count);
}

// A loop over the packets of one kind mispredicts once a burst, and a test of each packet far more often.
template <typename Visit>
[[gnu::always_inline]] inline void for_each_bit(uint64_t bits, Visit visit) {
    for (; bits != 0; bits &= bits - 1) visit(static_cast<size_t>(std::countr_zero(bits)));
}

}  // namespace idslb
