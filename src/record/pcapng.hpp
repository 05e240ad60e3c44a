#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "packet/bytes.hpp"

// The blocks of a recording, in the host's byte order. docs/recording.md describes the format.
namespace idslb::pcapng {

inline constexpr unsigned format_version = 1;
inline constexpr size_t alignment = 4096;  // of every write, for direct I/O

struct Packet {
    Bytes frame;
    Nanoseconds time;
    uint64_t arrival;  // orders packets as they were received
    uint32_t port;
    std::string_view outcome;
};

struct Header {
    std::string application;
    std::vector<std::string> ports;
    size_t size = 0;  // with any padding after it
};

// What a recording of that appliance names as its application.
std::string signature(const std::string& appliance, unsigned version = format_version);

std::vector<uint8_t> write_header(const Header& header);
// Nothing unless `bytes` start with a section and at least one interface.
std::optional<Header> read_header(Bytes bytes);

inline size_t padded(size_t size) {
    return (size + 3) & ~size_t{3};
}
inline size_t size_of(const Packet& packet) {
    return 28 + padded(packet.frame.size()) + 12 + 4 + padded(packet.outcome.size()) + 8;
}
void write_packet(const Packet& packet, uint8_t* out);

// Fills up to the next alignment with a block that readers skip, and returns the new size.
// Needs room for 12 bytes more than that alignment.
size_t pad(uint8_t* start, size_t size);

// Takes the next whole block off `bytes`; empty if there is none.
Bytes take_block(Bytes& bytes);
std::optional<Packet> read_packet(Bytes block);

}  // namespace idslb::pcapng
