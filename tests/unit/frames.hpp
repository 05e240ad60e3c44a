#pragma once

#include <algorithm>
#include <initializer_list>
#include <random>
#include <vector>

#include "packet/checksum.hpp"
#include "packet/parser.hpp"

// Builds frames for the unit tests. Checksums are left zero.
namespace frames {

using Data = std::vector<uint8_t>;

inline Data operator+(Data left, const Data& right) {
    left.insert(left.end(), right.begin(), right.end());
    return left;
}

inline Data words(std::initializer_list<size_t> values) {
    Data data;
    for (const size_t value : values) {
        data.push_back(static_cast<uint8_t>(value >> 8));
        data.push_back(static_cast<uint8_t>(value));
    }
    return data;
}

inline Data ip(unsigned version, size_t source, size_t destination, size_t protocol, const Data& payload) {
    if (version == 4) {
        return words({0x4500, 20 + payload.size(), 0, 0, 0x4000 | protocol, 0, 0x0a00 | source >> 16, source,
                      0x0a00 | destination >> 16, destination}) +
               payload;
    }
    const auto address = [](size_t host) { return words({0xfd00, 0, 0, 0, 0, 0, host >> 16, host}); };
    return words({0x6000, 0, payload.size(), protocol << 8 | 64}) + address(source) + address(destination) +
           payload;
}

inline bool is_ipv4(const Data& packet) {
    return packet[0] >> 4 == 4;
}
inline Data typed(const Data& packet) {
    return words({is_ipv4(packet) ? 0x0800U : 0x86ddU}) + packet;
}
inline Data ethernet(const Data& type_and_rest) {
    return Data(12, 2) + type_and_rest;
}
inline Data frame(const Data& packet) {
    return ethernet(typed(packet));
}

inline Data udp(size_t source, size_t destination, const Data& payload = {}) {
    return words({source, destination, 8 + payload.size(), 0}) + payload;
}

inline Data segment(size_t source, size_t destination, size_t flags = 0x10) {
    return words({source, destination, 0, 1, 0, 1, 0x5000 | flags, 1000, 0, 0});
}

// The part of an IPv4 packet's payload from `offset` on.
inline Data fragment(const Data& packet, size_t id, size_t offset, size_t size) {
    const size_t end = std::min(packet.size(), 20 + offset + size);
    return words({0x4500, end - offset, id, (end < packet.size() ? 0x2000 : 0) | offset / 8}) +
           Data(&packet[8], &packet[20]) + Data(packet.data() + 20 + offset, packet.data() + end);
}

// Puts an IP packet in a frame, under one of the headers that may come before IP.
inline constexpr unsigned link_kinds = 10;
inline Data link_layer(unsigned kind, const Data& packet, size_t id = 5) {
    switch (kind) {
        case 0: return frame(packet);
        case 1: return ethernet(words({0x8100, id}) + typed(packet));
        case 2: return ethernet(words({0x88a8, 100, 0x8100, id}) + typed(packet));
        case 3: return ethernet(words({0x8926, 0, id}) + typed(packet));
        case 4: return ethernet(words({0x88e7, 0, id}) + frame(packet));
        case 5: return ethernet(words({0x8903, id}) + frame(packet));
        case 6: return ethernet(words({0x894f, 2, is_ipv4(packet) ? 0x201U : 0x202U, id, 0xff}) + packet);
        case 7: return ethernet(words({0x8847, id, 0x40, id, 0x140}) + packet);
        case 8: return ethernet(words({0x8847, id, 0x140, 0, 0}) + frame(packet));
        default:
            return ethernet(words({0x8864, 0x1100, id, packet.size() + 2, is_ipv4(packet) ? 0x21U : 0x57U}) +
                            packet);
    }
}

// Puts an IP packet in another, from `source` to `destination`.
inline constexpr unsigned tunnel_kinds = 8;
inline Data tunnel(unsigned kind, const Data& packet, unsigned version = 4, size_t source = 901,
                   size_t destination = 902, size_t id = 7) {
    const auto outer = [=](size_t protocol, const Data& payload) {
        return ip(version, source, destination, protocol, payload);
    };
    switch (kind) {
        case 0: return outer(47, words({0}) + typed(packet));
        case 1: return outer(47, words({0x2000, 0x6558, 0, id}) + frame(packet));
        case 2: return outer(47, words({0, 0x88be}) + frame(packet));
        case 3: return outer(47, words({0x1000, 0x88be, 0, 1, 0x1000, id, 0, 0}) + frame(packet));
        case 4: return outer(17, udp(50000 + source, 4789, words({0x0800, 0, 0, id << 8}) + frame(packet)));
        case 5: return outer(17, udp(50000 + source, 6081, words({0, 0x6558, 0, id << 8}) + frame(packet)));
        case 6: return is_ipv4(packet) ? outer(4, packet) : outer(17, udp(50000, 3544, packet));
        default: return outer(is_ipv4(packet) ? 4 : 41, packet);
    }
}

// Wrappers that must guess where their payload starts look at it.
inline Data with_checksum(Data packet) {
    if (is_ipv4(packet))
        idslb::put_be16(packet, 10, idslb::internet_checksum(idslb::Bytes(packet).first(20)));
    return packet;
}

// Puts an IP packet in a frame, in a tunnel that Suricata cannot read. The first three are GTP-U.
inline constexpr unsigned wrapper_kinds = 12;
inline Data wrapped(unsigned kind, const Data& packet, size_t source = 901, size_t destination = 902) {
    const Data inner = with_checksum(packet);
    const auto outer = [=](size_t protocol, const Data& payload) {
        return frame(ip(4, source, destination, protocol, payload));
    };
    const auto over = [&](size_t port, const Data& payload) { return outer(17, udp(port, port, payload)); };
    switch (kind) {
        case 0: return over(2152, words({0x30ff, inner.size(), 0, source}) + inner);
        case 1: return over(2152, words({0x32ff, inner.size() + 4, 0, source, 9, 0}) + inner);
        case 2:
            return over(2152, words({0x34ff, inner.size() + 8, 0, source, 0, 0x85, 0x110, 0x900}) + inner);
        case 3: return outer(47, words({0x1000, 0x22eb, 0, 1, 0x2000, 3, 0, 0, 0, 0}) + frame(inner));
        case 4: return over(37008, words({0x100, 1, 1}) + frame(inner));
        case 5: return over(1701, words({2, source, source, 0xff03, is_ipv4(inner) ? 0x21U : 0x57U}) + inner);
        case 6: return over(1701, words({3, 0, 0, source}) + frame(inner));
        case 7: return outer(115, words({0, source, 7, 7}) + frame(inner));
        case 8: return over(5247, words({0x10, 0x200, 0, 0}) + frame(inner));
        case 9: return over(4754, words({0}) + typed(inner));
        case 10: return ethernet(words({0x893f, 0, source, 0}) + typed(inner));
        default: return ethernet(words({0x8847, source, 0x140}) + frame(inner));
    }
}

inline const idslb::Parser& unwrapping_parser() {
    static const idslb::Parser parser({.unwrap = UINT32_MAX}, 1, true);
    return parser;
}

inline idslb::ParsedPacket parse(const Data& data, const idslb::Parser& parser = {{}, 1, true}) {
    idslb::ParsedPacket parsed{};
    parser.parse(data, 0, parsed);
    return parsed;
}

// Seeded, so that a failure repeats.
class Chance {
public:
    unsigned below(size_t limit) { return static_cast<unsigned>(engine_() % limit); }
    unsigned version() { return 4 + 2 * below(2); }

    Data under_any_layers(Data packet) {
        for (unsigned left = below(4); left != 0; --left)
            packet = tunnel(below(tunnel_kinds), packet, version(), below(1000), below(1000));
        return link_layer(below(link_kinds), packet, 1 + below(4000));
    }

    Data damaged(Data data) {
        for (unsigned left = below(4); left != 0; --left)
            data[below(data.size())] = static_cast<uint8_t>(below(256));
        if (below(2) == 0) data.resize(below(data.size()));
        data.shrink_to_fit();  // so that ASan sees a read past the end
        return data;
    }

private:
    std::mt19937_64 engine_{1};
};

}  // namespace frames
