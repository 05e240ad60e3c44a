#include "packet/capture/pcapng_reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/endian/conversion.hpp>

#include "base/error.hpp"

namespace idslb {
namespace {

enum BlockType : uint32_t {
    interface_block = 1,
    old_packet_block = 2,
    simple_packet_block = 3,
    packet_block = 6,
    section_block = 0x0a0d0d0a
};

}  // namespace

Bytes PcapngReader::field(size_t offset, size_t size) const {
    if (offset + size > body_.size()) throw InputError("a block is too short for its content");
    return Bytes(body_).subspan(offset, size);
}

template <typename Number>
Number PcapngReader::number(size_t offset) const {
    const auto value = load<Number>(field(offset, sizeof(Number)), 0);
    return is_swapped_ == true ? boost::endian::endian_reverse(value) : value;
}

// Leaves what lies between the block's two lengths in `body_`.
std::optional<uint32_t> PcapngReader::read_block() {
    constexpr uint32_t byte_order = 0x1a2b3c4d;
    constexpr size_t shortest = 12;
    body_.resize(shortest);
    const size_t got = std::fread(body_.data(), 1, shortest, file_);
    if (got == 0 && std::ferror(file_) == 0) return std::nullopt;
    if (got != shortest) throw InputError("it ends inside a block");
    if (number<uint32_t>(0) == section_block) {
        is_swapped_ = load<uint32_t>(body_, 8) != byte_order;
        if (number<uint32_t>(8) != byte_order) is_swapped_.reset();
        interfaces_.clear();
    }
    if (!is_swapped_) throw InputError("unknown file format");
    const auto type = number<uint32_t>(0);
    const auto length = number<uint32_t>(4);
    if (length < shortest || length % 4 != 0 || length > max_block)
        throw InputError(fmt::format("a block has a length of {} bytes", length));

    body_.erase(body_.begin(), body_.begin() + 8);
    body_.resize(length - 8);
    if (std::fread(body_.data() + 4, 1, length - shortest, file_) != length - shortest)
        throw InputError("it ends inside a block");
    if (number<uint32_t>(length - shortest) != length) throw InputError("a block's two lengths differ");
    body_.resize(length - shortest);
    return type;
}

void PcapngReader::add_interface() {
    constexpr uint16_t last = 0, resolution = 9, time_offset = 14;
    if (interfaces_.size() == max_interfaces)
        throw InputError(fmt::format("it has more than {} interfaces", max_interfaces));
    Interface added{number<uint16_t>(0), number<uint32_t>(4)};
    for (size_t at = 8; at + 4 <= body_.size() && number<uint16_t>(at) != last;
         at += 4 + (number<uint16_t>(at + 2) + size_t{3}) / 4 * 4) {
        if (number<uint16_t>(at) == time_offset) added.added_seconds = number<uint64_t>(at + 4);
        if (number<uint16_t>(at) != resolution) continue;
        const uint8_t power = field(at + 4, 1)[0];
        const bool is_binary = (power & 0x80) != 0;
        if ((power & 0x7f) > (is_binary ? 63 : 19)) throw InputError("an interface's clock is too fine");
        added.ticks_per_second = 1;
        for (unsigned left = power & 0x7fU; left != 0; --left) added.ticks_per_second *= is_binary ? 2 : 10;
    }
    interfaces_.push_back(added);
}

const PcapngReader::Interface& PcapngReader::interface(uint32_t number) const {
    if (number >= interfaces_.size()) throw InputError("a packet names an interface that the file lacks");
    return interfaces_[number];
}

TypedPacket PcapngReader::timed_packet(uint32_t interface_number) {
    const Interface& from = interface(interface_number);
    const __uint128_t ticks = uint64_t{number<uint32_t>(4)} << 32 | number<uint32_t>(8);
    time_ = static_cast<Nanoseconds>(ticks * second / from.ticks_per_second) + from.added_seconds * second;
    return {{field(20, number<uint32_t>(12)), time_, number<uint32_t>(16)}, from.link_type};
}

// It has no time of its own.
TypedPacket PcapngReader::simple_packet() const {
    const Interface& from = interface(0);
    const auto length = number<uint32_t>(0);
    return {{field(4, from.snap_length == 0 ? length : std::min(length, from.snap_length)), time_, length},
            from.link_type};
}

std::optional<TypedPacket> PcapngReader::next() {
    while (const auto type = read_block()) {
        if (type == packet_block) return timed_packet(number<uint32_t>(0));
        if (type == old_packet_block) return timed_packet(number<uint16_t>(0));
        if (type == simple_packet_block) return simple_packet();
        if (type == interface_block) add_interface();
    }
    return std::nullopt;
}

}  // namespace idslb
