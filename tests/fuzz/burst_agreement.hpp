// Holds the burst parser, in each width that this CPU has, to the plain one.
#pragma once

#include "base/hot_loop.hpp"
#include "packet/burst_parser.hpp"

namespace idslb {

// Returns how many frames it found plain, or nothing if it differs on any.
inline std::optional<size_t> parse_as_burst(const Parser& parser, std::span<const Bytes> frames) {
    constexpr uint8_t link = 3;
    const auto fields = [](const ParsedPacket& packet) {
        return std::tuple(packet.key, packet.name().ipv6, packet.address_fold, packet.ip_offset,
                          packet.transport_offset, packet.payload_offset, packet.payload_length,
                          packet.direction, packet.tcp_flags, packet.traits | ParsedPacket::detailed,
                          packet.has(ParsedPacket::detailed) ? packet.details.layers >> 1 : 0,
                          packet.has(ParsedPacket::detailed) ? packet.details.keepalive : Keepalive::none);
    };
    size_t plain = 0;
    for (int width = 0; width <= static_cast<int>(BurstParser::widest()); ++width) {
        BurstParser burst(static_cast<BurstParser::Vectors>(width));
        for (size_t i = 0; i < frames.size(); ++i) {
            std::vector<uint8_t> buffer(frames[i].begin(), frames[i].end());
            buffer.resize(std::max(buffer.size(), BurstParser::bytes_read),
                          0x50);  // as an mbuf has stale bytes
            burst.add(i, Bytes(buffer).first(frames[i].size()));
        }
        const BurstParser::Kinds kinds = burst.parse(parser, frames.size(), link);
        if ((kinds.plain & ~first_bits(frames.size())) != 0) return std::nullopt;
        for (size_t i = 0; i < frames.size(); ++i) {
            ParsedPacket expected{};
            parser.parse(frames[i], link, expected);
            if ((kinds.plain >> i & 1) == 0 && expected.traits == 0) return std::nullopt;
            if ((kinds.plain >> i & 1) == 0) continue;
            ParsedPacket found{};
            burst.finish(i, found);
            if ((kinds.ipv6 >> i & 1) != 0) BurstParser::finish_ipv6(parser, frames[i], found);
            if (fields(found) != fields(expected)) return std::nullopt;
        }
        plain = static_cast<size_t>(std::popcount(kinds.plain));
    }
    return plain;
}

}  // namespace idslb
