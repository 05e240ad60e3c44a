#include "selftest/probe.hpp"

#include <fmt/core.h>

#include "packet/checksum.hpp"

namespace idslb {
namespace {

constexpr uint16_t probe_mac = 0x021d;  // locally administered; the serial number follows it

Data address_of(const Prefix& host) {
    return host.ipv6 ? number_in(8, host.bits[0]) + number_in(8, host.bits[1])
                     : number_in(4, host.bits[0] >> 32);
}

void put_checksum(Data& data, size_t at, uint16_t sum) {
    std::ranges::copy(number_in(2, sum != 0 ? sum : 0xffff), &data[at]);
}

Data transport_of(const Probe& probe, const Data& addresses, size_t ip_header) {
    const bool is_tcp = probe.protocol == IPPROTO_TCP;
    size_t size = std::max(probe.least_length, ip_header + 20) - ip_header;
    if (probe.part != Probe::Part::whole) size = (size + 7) / 8 * 8;
    Data data = number_in(2, probe.ports[0]) + number_in(2, probe.ports[1]);
    if (is_tcp) {
        append_number(data, 0x1'0000'0001, 8);  // the sequence and acknowledgement numbers
        append_number(data, 0x5000'ffff'0000'0000 | uint64_t{probe.tcp_flags} << 48, 8);
    } else {
        append_number(data, size << 16, 4);
    }
    while (data.size() < size) data.push_back(static_cast<uint8_t>(data.size() * 31));
    put_checksum(data, is_tcp ? 16 : 6, internet_checksum(addresses + data, probe.protocol + size));
    if (probe.has_bad_checksum) data[is_tcp ? 16 : 6] ^= 0x10;
    return data;
}

Data packet_of(const Probe& probe) {
    const Data addresses = address_of(probe.hosts[0]) + address_of(probe.hosts[1]);
    const bool is_first = probe.part == Probe::Part::first_fragment;
    const bool is_whole = probe.part == Probe::Part::whole;
    if (probe.hosts[0].ipv6) {
        Data payload = transport_of(probe, addresses, 40);
        if (!is_whole)
            payload =
                number_in(1, probe.protocol) + number_in(3, is_first ? 1 : 64) + number_in(4, 7) + payload;
        return number_in(4, 6 << 28) + number_in(2, payload.size()) +
               number_in(1, is_whole ? probe.protocol : uint8_t{IPPROTO_FRAGMENT}) + number_in(1, 64) +
               addresses + payload;
    }
    const Data payload = transport_of(probe, addresses, 20);
    const uint16_t fragment = is_whole ? 0 : is_first ? 0x2000 : 8;
    Data header = number_in(2, 0x4500) + number_in(2, 20 + payload.size()) + number_in(2, 7) +
                  number_in(2, fragment) + number_in(1, 64) + number_in(3, probe.protocol << 16) + addresses;
    put_checksum(header, 10, internet_checksum(header));
    return header + payload;
}

}  // namespace

Probe Probe::of_flow(uint32_t number, bool ipv6, uint8_t protocol) {
    const auto host = [ipv6](uint64_t side, uint64_t low) {
        return ipv6 ? Prefix{{0x2001'0002'0000'0000 | side, low}, 128, true}
                    : Prefix{{(0xc612'0000 | side << 16 | low) << 32, 0}, 32, false};
    };
    return {fmt::format("an IPv{} {} frame", ipv6 ? 6 : 4, protocol == IPPROTO_TCP ? "TCP" : "UDP"),
            {host(0, (number * 0x9e37'79b1) >> 16), host(1, number & 0xffff)},
            {static_cast<uint16_t>(20000 + number % 9973), 9},
            protocol};
}

std::optional<uint32_t> Probe::serial_of(Bytes frame) {
    return frame.size() >= 12 && be16(frame, 6) == probe_mac ? std::optional(be32(frame, 8)) : std::nullopt;
}

Probe Probe::reversed() const {
    return but("the opposite direction", [](Probe& probe) {
        std::ranges::reverse(probe.hosts);
        std::ranges::reverse(probe.ports);
    });
}

Data Probe::frame(uint32_t serial) const {
    Data frame = number_in(6, uint64_t{probe_mac} << 32) + number_in(2, probe_mac) + number_in(4, serial);
    for (const auto& [type, id] : tags) append_number(frame, uint32_t{type} << 16 | id, 4);
    append_number(frame, hosts[0].ipv6 ? 0x86dd : 0x0800, 2);
    return frame + packet_of(*this);
}

}  // namespace idslb
