#include <gtest/gtest.h>

#include "../fuzz/path_agreement.hpp"
#include "balance/device_choice.hpp"
#include "frames.hpp"
#include "packet/duplicate_filter.hpp"
#include "packet/strip.hpp"

namespace idslb::normalize_tests {

using namespace frames;

Data without_layers(const Data& data) {
    Data buffer;
    const Bytes bare = stripped(unwrapping_parser(), data, {.tunnels = true, .tags = true}, buffer);
    return {bare.begin(), bare.end()};
}

TEST(Unwrap, FindsTheInnerPacketAndOneFlowForBothDirections) {
    Chance chance;
    for (unsigned round = 0; round < 3000; ++round) {
        const unsigned kind = round % wrapper_kinds, version = chance.version(),
                       host = 2 + chance.below(9999);
        const Data packet = ip(version, host, 1, 6, segment(3, 4) + Data(chance.below(99), 7));
        const Data data = wrapped(kind, packet);
        const ParsedPacket there = parse(data, unwrapping_parser());
        const ParsedPacket back =
            parse(wrapped(kind, ip(version, 1, host, 6, segment(4, 3)), 902, 901), unwrapping_parser());
        ASSERT_EQ(there.traits, ParsedPacket::ordinary) << kind;
        ASSERT_EQ(there.key, back.key) << kind;
        ASSERT_EQ(there.name().endpoint(there.direction), parse(frame(packet)).name().endpoint(1));

        const InnerPacket& inner = there.details.inner;
        const Data shown(data.begin() + inner.offset, data.begin() + inner.offset + inner.length);
        ASSERT_EQ(inner.type == 0x6558 ? shown : ethernet(words({inner.type}) + shown),
                  frame(with_checksum(packet)));
        ASSERT_EQ(without_layers(data), frame(with_checksum(packet))) << kind;
    }
}

TEST(Unwrap, LeavesATunnelOnUnlessAskedAndNamesIt) {
    for (unsigned kind = 0; kind < wrapper_kinds; ++kind) {
        const Data data = wrapped(kind, ip(4, 1, 2, 6, segment(3, 4)));
        const ParsedPacket packet = parse(data);
        ASSERT_TRUE(packet.is_still_wrapped() && !packet.has(ParsedPacket::unwrapped)) << kind;
        const uint32_t its_bit = bit_of(packet.details.left_on);
        EXPECT_TRUE(parse(data, {{.unwrap = its_bit}, 1, true}).has(ParsedPacket::unwrapped)) << kind;
        EXPECT_FALSE(parse(data, {{.unwrap = ~its_bit}, 1, true}).has(ParsedPacket::unwrapped)) << kind;
    }
}

TEST(Unwrap, ShowsADamagedFrameWholeUnlessItsInnerPacketIsReadable) {
    Chance chance;
    int malformed = 0;
    for (unsigned round = 0; round < 20000; ++round) {
        const Data data =
            chance.damaged(wrapped(round % wrapper_kinds, ip(chance.version(), 1, 2, 6, segment(3, 4))));
        ASSERT_TRUE(both_paths_agree(unwrapping_parser(), data)) << round;
        ASSERT_LE(without_layers(data).size(), data.size());
        const ParsedPacket packet = parse(data, unwrapping_parser());
        if (!packet.is_malformed()) continue;
        ++malformed;
        ASSERT_TRUE(packet.has(ParsedPacket::related)) << round;
        ASSERT_TRUE(!packet.has(ParsedPacket::unwrapped) || packet.ip_offset >= packet.details.inner.offset)
            << round;
    }
    EXPECT_GT(malformed, 5000);
}

TEST(Unwrap, PassesOverATunnelsOwnSignalling) {
    for (const auto& [port, message] : {std::pair(2152U, words({0x3201, 4, 0, 0, 1, 0})),     // echo request
                                        std::pair(1701U, words({0xc802, 12, 1, 0, 0, 0})),    // control
                                        std::pair(5247U, words({0x10, 0x8, 0, 0, 0, 0}))}) {  // keepalive
        const ParsedPacket packet =
            parse(frame(ip(4, 1, 2, 17, udp(port, port, message))), unwrapping_parser());
        EXPECT_EQ(packet.traits, ParsedPacket::detailed) << port;
        EXPECT_FALSE(packet.is_still_wrapped()) << port;
    }
}

TEST(Unwrap, ASourcePortAloneHidesNothing) {
    const Data header = words({0x10, 0, 0, 0});
    const Data real = header + frame(with_checksum(ip(4, 1, 2, 6, segment(3, 4))));
    const auto is_unwrapped = [](size_t port, const Data& payload) {
        return parse(frame(ip(4, 1, 2, 17, udp(5247, port, payload))), unwrapping_parser())
            .has(ParsedPacket::unwrapped);
    };
    EXPECT_TRUE(is_unwrapped(50000, real));
    EXPECT_FALSE(is_unwrapped(53, real));
    EXPECT_FALSE(is_unwrapped(50000, header + Data(60, 7)));
}

TEST(Unwrap, AMacAddressCannotPassForArp) {
    const Data inner =
        Data(6, 2) + words({0x200, 0x0806, 1}) + typed(with_checksum(ip(4, 1, 2, 6, segment(3, 4))));
    const Data data = frame(ip(4, 901, 902, 115, words({0, 1, 0, 0}) + inner));
    EXPECT_EQ(parse(data, unwrapping_parser()).traits, ParsedPacket::ordinary);
}

struct Span {
    bool repeats(const Data& data, Nanoseconds time = 0) {
        const auto sighting = filter.sight(data, parse(data), 0);
        return sighting && filter.is_duplicate(*sighting, second + time);
    }

    DuplicateFilter filter{2 * millisecond, 1};
};

Data routed(Data packet) {
    --packet[is_ipv4(packet) ? 8 : 7];
    Data data = link_layer(1, packet);
    data[5] = 9;
    return data;
}

TEST(Duplicates, AreCopiesByAnotherPathWithinTheWindow) {
    for (const unsigned version : {4U, 6U}) {
        const Data packet = ip(version, 1, 2, 6, segment(3, 4));
        Span span;
        EXPECT_FALSE(span.repeats(frame(packet)));
        EXPECT_TRUE(span.repeats(routed(packet), 2 * millisecond));
        EXPECT_FALSE(span.repeats(routed(packet), 2 * millisecond + 1));
    }
}

TEST(Duplicates, ByTheSamePathNeedAnIdAndComeOnce) {
    Data packet = ip(4, 1, 2, 6, segment(3, 4));
    Span span;
    EXPECT_FALSE(span.repeats(frame(packet)) || span.repeats(frame(packet)));
    packet[5] = 1;
    EXPECT_FALSE(span.repeats(frame(packet)));
    EXPECT_TRUE(span.repeats(frame(packet)));
    EXPECT_FALSE(span.repeats(frame(packet)));
}

TEST(Duplicates, LeaveADatagramWholeInOneVlanWhicheverCopiesComeFirst) {
    const Data packet = ip(4, 1, 2, 17, udp(3, 4, Data(56)));
    for (unsigned order = 0; order < 16; ++order) {
        Span span;
        std::array<int, 2> kept{};
        for (size_t copy = 0; copy < 8; ++copy) {
            const Data piece = fragment(packet, 9, copy / 2 * 16, 16);
            const size_t vlan = (order >> copy / 2 ^ copy) & 1;
            kept.at(vlan) += span.repeats(link_layer(1, piece, 10 + vlan)) ? 0 : 1;
        }
        EXPECT_EQ(kept.at(order & 1), 4) << order;
        EXPECT_LT(kept.at(~order & 1), order % 15 == 0 ? 1 : 4) << order;
    }
}

TEST(Duplicates, DifferInNoBitFromTheAddressesOn) {
    Chance chance;
    Span span;
    for (unsigned round = 0; round < 3000; ++round) {
        Data packet = ip(chance.version(), round, round + 5000, 6,
                         segment(3, 4) + Data(chance.below(round % 9 == 0 ? 9000 : 99)));
        ASSERT_FALSE(span.repeats(frame(packet)));
        ASSERT_TRUE(span.repeats(routed(packet)));
        packet[12 + chance.below(packet.size() - 12)] ^= static_cast<uint8_t>(1 << chance.below(8));
        ASSERT_FALSE(span.repeats(routed(packet))) << round;
    }
}

TEST(DeviceChoice, MovesOnlyThePairsOfDevicesThatAreDownAndSpreadsThem) {
    Chance chance;
    std::array<int, 5> load{};
    for (int round = 0; round < 30000; ++round) {
        const uint32_t pair = chance.below(UINT32_MAX);
        const size_t with_one_down = choose_device(pair, 5, 0b11110);
        const size_t with_two_down = choose_device(pair, 5, 0b11100);
        ASSERT_TRUE(choose_device(pair, 5, 0b11111) == 0 || with_one_down == choose_device(pair, 5, 0b11111));
        ASSERT_TRUE(with_one_down == 1 || with_two_down == with_one_down);
        ++load.at(with_two_down);
    }
    for (const size_t device : {2, 3, 4}) EXPECT_NEAR(load.at(device), 10000, 400);
}

}  // namespace idslb::normalize_tests
