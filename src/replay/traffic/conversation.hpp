#pragma once

#include <array>
#include <optional>

#include "replay/traffic/data.hpp"

namespace idslb {

struct TcpFields {
    std::optional<uint32_t> acknowledged;  // by default, all that the other end has sent
    uint16_t window = 0xffff;
    Data options;  // a multiple of four bytes
};

// Builds the IPv4 frames of one TCP or UDP flow, with valid sequence numbers and checksums.
struct Conversation {
    enum End : uint8_t { client, server };

    std::array<uint32_t, 2> addresses;
    std::array<uint16_t, 2> ports;
    std::array<uint32_t, 2> sequence{1000, 900'000};

    // From a host in 10.1/16 to one in the range kept for benchmarks.
    static Conversation outbound(uint32_t number, uint16_t port) {
        return {{0x0a01'0000 + number % 65521, 0xc612'0001 + number % 251},
                {static_cast<uint16_t>(10000 + number % 50021), port}};
    }

    Data segment(End sender, uint8_t flags, Bytes payload = {}, const TcpFields& fields = {});
    Data datagram(End sender, Bytes payload) const;
};

}  // namespace idslb
