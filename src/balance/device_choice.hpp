#pragma once

#include <bit>
#include <cstddef>

#include "packet/keyed_hash.hpp"

namespace idslb {

// The device for an address pair, among `count`. `up` has a bit for each. The pairs of a device that is down
// spread evenly over the rest, and no other pair moves.
inline size_t choose_device(uint32_t pair_hash, size_t count, uint64_t up) {
    size_t chosen = uint64_t{pair_hash} * count >> 32;
    if ((up >> chosen & 1) != 0) return chosen;
    static const KeyedHash weight;
    for (uint64_t heaviest = 0; up != 0; up &= up - 1) {
        const auto device = static_cast<size_t>(std::countr_zero(up));
        if (weight(pair_hash, device) < heaviest) continue;
        heaviest = weight(pair_hash, device);
        chosen = device;
    }
    return chosen;
}

}  // namespace idslb
