#pragma once

#include <array>
#include <vector>

#include "packet/bytes.hpp"

namespace idslb {

using Data = std::vector<uint8_t>;

// Builds the IPv4 frames of one TCP or UDP flow, with valid sequence numbers and checksums.
struct Conversation {
    enum End : uint8_t { client, server };

    std::array<uint32_t, 2> addresses;
    std::array<uint16_t, 2> ports;
    std::array<uint32_t, 2> sequence{1000, 900'000};

    Data segment(End sender, uint8_t flags, Bytes payload = {});
    Data datagram(End sender, Bytes payload) const;
};

// In network order.
void append_number(Data& data, uint64_t value, unsigned size);

}  // namespace idslb
