#include <gtest/gtest.h>

#include <memory>

#include "base/error.hpp"
#include "frames.hpp"
#include "packet/capture/link_types.hpp"
#include "packet/capture/pcapng_reader.hpp"

namespace idslb::capture_tests {

using namespace frames;

// In network byte order.
Data block(size_t type, Data body) {
    body.resize((body.size() + 3) / 4 * 4);
    return words({type >> 16, type, 0, body.size() + 12}) + body + words({0, body.size() + 12});
}
Data section() {
    return block(0x0a0d0d0a, words({0x1a2b, 0x3c4d, 1, 0}) + Data(8, 0xff));
}
Data interface(size_t link_type, const Data& options = {}) {
    return block(1, words({link_type, 0, 0, 0}) + options);
}
Data packet_of(size_t interface, size_t ticks, const Data& data) {
    return block(6, words({0, interface, 0, 0, 0, ticks, 0, data.size(), 0, data.size()}) + data);
}

using Packets = std::vector<std::tuple<uint32_t, Nanoseconds, Data>>;

// Up to the first fault.
Packets read_all(Data content) {
    const std::unique_ptr<FILE, int (*)(FILE*)> file(fmemopen(content.data(), content.size(), "r"), fclose);
    PcapngReader reader(file.get());
    Packets packets;
    try {
        while (const auto packet = reader.next())
            packets.emplace_back(packet->link_type, packet->frame.time,
                                 Data(packet->frame.bytes.begin(), packet->frame.bytes.end()));
    } catch (const InputError&) {
        return packets;
    }
    return packets;
}

TEST(Pcapng, EachInterfaceHasItsOwnTypeAndClock) {
    const Data file = section() + interface(1) + interface(101, words({9, 1, 0x8200, 0, 14, 8, 0, 0, 0, 5})) +
                      packet_of(1, 2, {1}) + block(5, Data(12)) + packet_of(0, 2, {2, 2}) + section() +
                      interface(113) + block(3, words({0, 2, 0x303}));
    const Packets expected{
        {101, 5500 * millisecond, {1}}, {1, 2 * microsecond, {2, 2}}, {113, 2 * microsecond, {3, 3}}};
    EXPECT_EQ(read_all(file), expected);
}

TEST(Pcapng, AFileThatIsCutGivesThePacketsBeforeTheCut) {
    Chance chance;
    for (int round = 0; round < 500; ++round) {
        Data file = section() + interface(1);
        Packets expected;
        for (unsigned left = chance.below(5); left != 0; --left) {
            expected.emplace_back(1, left * microsecond, Data(chance.below(99), 7));
            file = file + packet_of(0, left, std::get<Data>(expected.back()));
        }
        ASSERT_EQ(read_all(file), expected);
        ASSERT_LE(read_all(chance.damaged(file) + Data(1)).size(), expected.size());
        Data last = packet_of(0, 0, Data(30));
        last.resize(chance.below(last.size()));
        ASSERT_EQ(read_all(file + last), expected);
    }
}

TEST(LinkTypes, BecomeEthernetAroundTheSamePacket) {
    Chance chance;
    Data buffer;
    for (int round = 0; round < 300; ++round) {
        const Data packet = ip(chance.version(), 1, 2, 17, udp(3, 4, Data(chance.below(40))));
        const size_t type = be16(typed(packet), 0), in_ppp = is_ipv4(packet) ? 0x21 : 0x57;
        const std::vector<std::pair<uint32_t, Data>> headers{
            {113, words({0, 1, 6, 1, 2, 3, 0, type})},
            {276, words({type, 0, 0, 1, 1, 6, 1, 2, 3, 0})},
            {101, {}},
            {0, words({is_ipv4(packet) ? 0x200U : 0x1e00U, 0})},
            {9, words({0xff03, in_ppp})},
            {9, {static_cast<uint8_t>(in_ppp)}},
            {104, words({0xf00, type})}};
        for (const auto& [link_type, header] : headers) {
            ASSERT_TRUE(as_ethernet(link_type, header + packet, buffer));
            ASSERT_EQ(Data(buffer.begin() + 12, buffer.end()), typed(packet)) << link_type;
            ASSERT_TRUE(as_ethernet(link_type, chance.damaged(header + packet), buffer));
        }
    }
    EXPECT_FALSE(as_ethernet(127, Data(60), buffer));
}

}  // namespace idslb::capture_tests
