#pragma once

#include <vector>

#include "packet/bytes.hpp"

namespace idslb {

using Data = std::vector<uint8_t>;

// In network order.
inline void append_number(Data& data, uint64_t value, unsigned size) {
    while (size-- != 0) data.push_back(static_cast<uint8_t>(value >> (8 * size)));
}

inline Data number_in(unsigned size, uint64_t value) {
    Data data;
    append_number(data, value, size);
    return data;
}

inline Data operator+(Data left, Bytes right) {
    left.insert(left.end(), right.begin(), right.end());
    return left;
}

}  // namespace idslb
