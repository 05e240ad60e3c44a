#pragma once

#include "packet/bytes.hpp"

namespace idslb {

// RFC 1071. `start` is the sum of any words that come before.
inline uint16_t internet_checksum(Bytes bytes, uint64_t start = 0) {
    // The sum is the same in either byte order, so most of it is taken in the host's, many words at a time.
    using Words [[gnu::vector_size(16)]] = uint64_t;
    Words low{};
    Words high{};
    size_t at = 0;
    for (; at + sizeof(Words) <= bytes.size(); at += sizeof(Words)) {
        const auto words = load<Words>(bytes, at);
        low += words & UINT32_MAX;
        high += words >> 32;
    }
    const auto fold = [](uint64_t sum) {
        while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
        return static_cast<uint16_t>(sum);
    };
    uint64_t sum = start + be16toh(fold(low[0] + low[1] + high[0] + high[1]));
    for (; at + 1 < bytes.size(); at += 2) sum += be16(bytes, at);
    return static_cast<uint16_t>(~fold(sum + (at < bytes.size() ? bytes.back() * 256U : 0)));
}

}  // namespace idslb
