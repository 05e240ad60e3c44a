#pragma once

#include "base/hot_loop.hpp"
#include "packet/parser.hpp"

namespace idslb {

// Parses the plain frames of a burst together: whole TCP or UDP over IP, with at most one VLAN tag. A link
// mixes those kinds at random, so this takes no branch on them. A property test holds it to Parser::parse().
class BurstParser {
public:
    static constexpr size_t most = 64;
    static constexpr size_t bytes_read = 80;  // from each frame's start, however short the frame is

    enum class Vectors : uint8_t { bits_128, avx2, avx512 };
    static Vectors widest();  // that this CPU has

    explicit BurstParser(Vectors vectors = widest()) : vectors_(vectors) {}

    // Call this for each frame, then parse(), and then finish() for each frame that it names.
    [[gnu::always_inline]] void add(size_t index, Bytes frame) {
        const Bytes start(frame.data(), bytes_read);
        const size_t ip = 14 + 4 * without_branch(be16(start, 12) == ETHERTYPE_VLAN);
        const size_t transport = ip + 20 + 20 * without_branch(be16(start, ip - 2) == ETHERTYPE_IPV6);
        const auto copy = [&](Word word, size_t offset) {
            words_[word][index] = load<uint32_t>(start, offset);
        };
        words_[size][index] = static_cast<uint32_t>(frame.size());
        copy(tag, 12);
        copy(version, ip - 2);
        copy(lengths, ip + 2);
        copy(protocols, ip + 6);
        copy(source, ip + 12);
        copy(destination, ip + 16);
        copy(ports, transport);
        copy(udp_length, transport + 4);
        copy(tcp_flags, transport + 12);
    }

    // Each has a bit for each frame.
    struct Kinds {
        uint64_t plain;
        uint64_t ipv6;  // of the plain ones
    };
    Kinds parse(const Parser& parser, size_t count, uint8_t link);

    [[gnu::always_inline]] void finish(size_t index, ParsedPacket& out) const {
        std::memcpy(static_cast<void*>(&out), &results_[index], sizeof results_[index]);
        out.payload_length = static_cast<uint16_t>(words_[rest][index]);
        out.direction = static_cast<uint8_t>(words_[rest][index] >> 16);
        out.tcp_flags = static_cast<uint8_t>(words_[rest][index] >> 24);
        out.traits = 0;
    }
    // After finish(). These addresses are too long for a lane.
    [[gnu::always_inline]] static void finish_ipv6(const Parser& parser, Bytes frame, ParsedPacket& out) {
        parser.set_ipv6_key(frame.subspan(out.ip_offset), be32(frame, out.transport_offset),
                            out.key.service >> FlowKey::protocol_shift << FlowKey::protocol_shift, out);
    }

private:
    enum Word : uint8_t {
        size,
        tag,
        version,
        lengths,
        protocols,
        source,
        destination,
        ports,
        udp_length,
        tcp_flags,
        rest,
        word_count
    };

    template <size_t lanes>
    Kinds parse_in_lanes(const Parser& parser, size_t count, uint8_t link);

    alignas(64) std::array<std::array<uint32_t, most>, word_count> words_{};
    alignas(64) std::array<std::array<uint32_t, 8>, most> results_{};  // the start of each ParsedPacket
    Vectors vectors_;
};

}  // namespace idslb
