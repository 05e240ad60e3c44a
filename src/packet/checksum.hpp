#pragma once

#include "packet/bytes.hpp"

namespace idslb {

// RFC 1071. `start` is the sum of any words that come before.
inline uint16_t internet_checksum(Bytes bytes, uint64_t start = 0) {
    uint64_t sum = start + (bytes.size() % 2 != 0 ? bytes.back() * 256U : 0);
    for (size_t at = 0; at + 1 < bytes.size(); at += 2) sum += be16(bytes, at);
    while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
    return static_cast<uint16_t>(~sum);
}

}  // namespace idslb
