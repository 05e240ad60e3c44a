#pragma once

#include <endian.h>

#include <cassert>
#include <cstdint>
#include <cstring>
#include <span>

namespace idslb {

using Bytes = std::span<const uint8_t>;

// Callers check the length first. The sanitizer and fuzz builds verify that they did.
template <typename Value>
inline Value load(Bytes bytes, size_t offset) {
    assert(offset + sizeof(Value) <= bytes.size());
    Value value;
    std::memcpy(&value, bytes.data() + offset, sizeof value);
    return value;
}

inline uint16_t be16(Bytes bytes, size_t offset) {
    return be16toh(load<uint16_t>(bytes, offset));
}

inline uint32_t be32(Bytes bytes, size_t offset) {
    return be32toh(load<uint32_t>(bytes, offset));
}

inline uint64_t be64(Bytes bytes, size_t offset) {
    return be64toh(load<uint64_t>(bytes, offset));
}

inline void put_be16(std::span<uint8_t> bytes, size_t offset, size_t value) {
    assert(offset + 2 <= bytes.size());
    const uint16_t word = htobe16(static_cast<uint16_t>(value));
    std::memcpy(bytes.data() + offset, &word, sizeof word);
}

inline void put_be32(std::span<uint8_t> bytes, size_t offset, size_t value) {
    put_be16(bytes, offset, value >> 16);
    put_be16(bytes, offset + 2, value);
}

}  // namespace idslb
