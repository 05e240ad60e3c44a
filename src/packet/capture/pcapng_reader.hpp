#pragma once

#include <cstdio>
#include <optional>
#include <vector>

#include "packet/capture/frame.hpp"

namespace idslb {

struct TypedPacket {
    CapturedFrame frame;
    uint32_t link_type;
};

// libpcap refuses a pcapng file whose interfaces differ in type or snap length, as merged ones do.
class PcapngReader {
public:
    static constexpr uint8_t first_byte = 0x0a;
    static constexpr uint32_t max_block = 16 << 20;
    static constexpr size_t max_interfaces = 65536;

    explicit PcapngReader(FILE* file) : file_(file) {}

    // The bytes last until the next call. Throws InputError with what is wrong.
    std::optional<TypedPacket> next();

private:
    struct Interface {
        uint32_t link_type;
        uint32_t snap_length;
        uint64_t ticks_per_second = 1'000'000;
        uint64_t added_seconds = 0;
    };

    std::optional<uint32_t> read_block();
    void add_interface();
    const Interface& interface(uint32_t number) const;
    TypedPacket timed_packet(uint32_t interface_number);
    TypedPacket simple_packet() const;
    Bytes field(size_t offset, size_t size) const;
    template <typename Number>
    Number number(size_t offset) const;

    FILE* file_;
    std::vector<uint8_t> body_;
    std::vector<Interface> interfaces_;
    std::optional<bool> is_swapped_;  // once a section has begun
    Nanoseconds time_ = 0;
};

}  // namespace idslb
