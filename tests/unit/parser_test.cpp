#include <gtest/gtest.h>

#include "../fuzz/path_agreement.hpp"
#include "../fuzz/plain_frame_agreement.hpp"
#include "balance/bucket_table.hpp"
#include "balance/placement.hpp"
#include "frames.hpp"

using namespace idslb;
using namespace frames;

namespace {

uint64_t place(const Data& data, BalanceKey key, uint64_t seed = 1) {
    const ParsedPacket parsed = parse(data);
    return PlacementHash(key, seed)(parsed.key, parsed.ipv6);
}

TEST(Parser, NamesAFlowTheSameFromBothEnds) {
    const ParsedPacket there = parse(link_layer(1, ip(4, 2, 1, 6, segment(1000, 80, 2)), 0xe123));
    const ParsedPacket back = parse(link_layer(1, ip(4, 1, 2, 6, segment(80, 1000)), 0x123));
    EXPECT_EQ(there.key, back.key);
    EXPECT_EQ(there.name().endpoint(there.direction), "10.0.0.2:1000");
    EXPECT_EQ(back.name().endpoint(back.direction), "10.0.0.1:80");
    EXPECT_EQ(there.key.vlan(0), 0x123);
    EXPECT_EQ(there.tcp_flags, 2);
    EXPECT_EQ(parse(frame(ip(6, 1, 2, 17, udp(5, 6)))).name().endpoint(1), "[fd00::2]:6");
}

TEST(Parser, APacketAndItsReplyGetOneWorkerUnderAnyLayers) {
    Chance chance;
    for (int round = 0; round < 3000; ++round) {
        const unsigned version = chance.version(), a = chance.below(50), b = chance.below(50);
        const unsigned from = 10000 + chance.below(9), to = 10000 + chance.below(9);
        const Data packet = ip(version, a, b, 6, segment(from, to));
        const Data there = chance.under_any_layers(packet);
        const Data back = chance.under_any_layers(ip(version, b, a, 6, segment(to, from)));
        ASSERT_FALSE(parse(there).has(ParsedPacket::related)) << round;
        for (const BalanceKey key : {BalanceKey::address_pair, BalanceKey::five_tuple}) {
            ASSERT_EQ(place(there, key), place(back, key)) << round;
            ASSERT_EQ(place(there, key), place(frame(packet), key)) << round;
        }
    }
}

TEST(Parser, TheShortPathAgreesWithTheLongOnDamagedFrames) {
    Chance chance;
    const Parser usual({}, 1, true);
    for (int round = 0; round < 30000; ++round) {
        const Data packet = chance.below(2) == 0 ? ip(chance.version(), 1, 2, 6, segment(3, 4) + Data(9))
                                                 : ip(chance.version(), 2, 1, 17, udp(3, 4, Data(9)));
        const Data data = chance.damaged(
            round % 4 == 0   ? chance.under_any_layers(packet)
            : round % 4 == 1 ? link_layer(chance.below(2), tunnel(4, packet, 4, 1 + chance.below(3), 2))
            : round % 4 == 2 ? wrapped(chance.below(3), packet, 1 + chance.below(3), 2)
                             : link_layer(chance.below(2), packet));
        ASSERT_TRUE(both_paths_agree(chance.below(4) == 0 ? usual : unwrapping_parser(), data)) << round;
    }
}

TEST(Parser, AgreesWithThePluginOnEveryFrameThatItCallsPlain) {
    Chance chance;
    int plain_count = 0;
    for (int round = 0; round < 30000; ++round) {
        const Data packet = chance.below(2) == 0 ? ip(chance.version(), 1, 2, 6, segment(3, 4) + Data(9))
                                                 : ip(chance.version(), 2, 1, 17, udp(3, 4, Data(9)));
        const Data data = chance.damaged(link_layer(chance.below(link_kinds), packet));
        plain_frame plain{};
        if (!read_plain_frame(data.data(), static_cast<uint32_t>(data.size()), &plain)) continue;
        ++plain_count;
        ASSERT_TRUE(agrees_with_parser(plain, data)) << round;
    }
    EXPECT_GT(plain_count, 1000);
}

TEST(Parser, TenThousandFlowsInOneTunnelLoadSixteenWorkersEvenly) {
    const BucketTable buckets({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
    for (unsigned kind = 0; kind < tunnel_kinds + link_kinds; ++kind) {
        std::array<int, 16> load{};
        for (size_t flow = 0; flow < 10000; ++flow) {
            const Data packet =
                ip(4 + kind % 2 * 2 + (kind == 6 ? 2 : 0), 1000 + flow, 5, 6, segment(2000, 80));
            const Data data =
                kind < tunnel_kinds ? frame(tunnel(kind, packet)) : link_layer(kind - tunnel_kinds, packet);
            ++load.at(buckets.worker(place(data, BalanceKey::address_pair, kind)));
        }
        EXPECT_LE(std::ranges::max(load), 625 * 1.15) << kind;
    }
}

TEST(Parser, ALyingHeaderFallsBackToTheLastLayerThatParsed) {
    Data inner = ip(4, 1, 2, 6, segment(3, 4));
    inner[0] = 0x40;
    const ParsedPacket parsed = parse(frame(tunnel(7, inner)));
    EXPECT_EQ(parsed.defect(), Defect::bad_header);
    EXPECT_EQ(parsed.name().address(0), "10.0.3.133");
    EXPECT_TRUE(parsed.has(ParsedPacket::related));
}

TEST(Parser, TunnelPortsAndDepthAreSettings) {
    const Data data = frame(tunnel(4, tunnel(0, ip(4, 1, 2, 6, segment(3, 4)))));
    EXPECT_EQ(parse(data).key.depth(), 2);
    EXPECT_EQ(parse(data, {{.depth = 1}, 1, true}).defect(), Defect::too_deep);
    EXPECT_EQ(parse(data, {{.vxlan_ports = {8472}}, 1, true}).key.depth(), 0);
}

TEST(Parser, AFlowsKeyIncludesItsTunnelAndTrackedVlans) {
    const Data packet = ip(4, 1, 2, 6, segment(3, 4));
    const FlowKey key = parse(frame(tunnel(4, packet))).key;
    EXPECT_EQ(key, parse(frame(tunnel(4, ip(4, 2, 1, 6, segment(4, 3)), 4, 902, 901))).key);
    EXPECT_NE(key, parse(frame(tunnel(4, packet, 4, 901, 903))).key);
    EXPECT_NE(key, parse(frame(tunnel(4, packet, 4, 901, 902, 8))).key);
    EXPECT_NE(key, parse(frame(packet)).key);
    EXPECT_NE(parse(link_layer(2, packet, 5)).key, parse(link_layer(2, packet, 6)).key);
    EXPECT_EQ(parse(link_layer(2, packet), {{}, 1, false}).key,
              parse(link_layer(1, packet), {{}, 1, false}).key);
}

TEST(Parser, AnIcmpErrorIsAGuestOfTheFlowThatItQuotes) {
    for (const unsigned version : {4U, 6U}) {
        const Data quoted = ip(version, 1, 2, 17, udp(3, 4));
        const ParsedPacket error =
            parse(frame(ip(version, 77, 1, version == 4 ? 1 : 58, words({0x0301, 0, 0, 0}) + quoted)));
        EXPECT_EQ(error.key, parse(frame(quoted)).key);
        EXPECT_TRUE(error.has(ParsedPacket::related));
    }
}

}  // namespace
