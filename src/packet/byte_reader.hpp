#pragma once

#include <string_view>

#include "packet/bytes.hpp"

namespace idslb {

inline std::string_view text_of(Bytes bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline Bytes bytes_of(std::string_view text) {
    return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

// Past the end it reads zeros and nothing, and remembers that.
struct ByteReader {
    Bytes rest;
    bool good = true;

    Bytes take(uint64_t size) {
        good &= size <= rest.size();
        const Bytes taken = rest.first(good ? size : 0);
        rest = rest.subspan(good ? size : rest.size());
        return taken;
    }
    uint8_t byte() {
        const Bytes one = take(1);
        return good ? one[0] : 0;
    }
    uint64_t quic_integer() {
        const uint8_t first = byte();
        uint64_t value = first & 0x3fU;
        for (const uint8_t next : take((1U << (first >> 6)) - 1)) value = value << 8 | next;
        return value;
    }
};

}  // namespace idslb
