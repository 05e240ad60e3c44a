#include <gtest/gtest.h>

#include "base/histogram.hpp"
#include "base/time_text.hpp"
#include "frames.hpp"
#include "record/block_index.hpp"

namespace idslb::recording_tests {

TEST(Pcapng, ReadsBackWhatItWroteAtAnySizeAndPadding) {
    frames::Chance chance;
    for (int round = 0; round < 500; ++round) {
        const frames::Data frame(chance.below(5000), 0xab);
        const pcapng::Packet packet{frame, chance.below(1 << 30) * second, 7, 3, "bypassed"};
        frames::Data file(5 * pcapng::alignment);
        pcapng::write_packet(packet, file.data());
        Bytes rest = Bytes(file).first(pcapng::pad(file.data(), pcapng::size_of(packet)));
        ASSERT_EQ(rest.size() % pcapng::alignment, 0U);

        const auto read = pcapng::read_packet(pcapng::take_block(rest));
        ASSERT_TRUE(read && std::ranges::equal(read->frame, frame));
        ASSERT_EQ(std::tie(read->time, read->arrival, read->port, read->outcome),
                  std::tie(packet.time, packet.arrival, packet.port, packet.outcome));
        ASSERT_FALSE(pcapng::read_packet(pcapng::take_block(rest)));
        ASSERT_TRUE(rest.empty());
    }
}

TEST(Index, NeverHidesAFlowInAnyTunnel) {
    using namespace frames;
    IndexKeys keys({});
    for (unsigned kind = 0; kind < tunnel_kinds; ++kind) {
        const Data inner = ip(6, 1, 2, 6, segment(3, 4));
        const Data whole = frame(tunnel(kind, inner));
        IndexEntry entry;
        keys.file({whole, 0, 0, 0, ""}, entry);
        const auto holds = [&](const Data& packet) {
            return std::ranges::all_of(keys.of(FlowPattern::of(parse(frame(packet)).name(), 1)),
                                       [&](uint64_t key) { return entry.may_hold(key); });
        };
        EXPECT_TRUE(holds(inner)) << kind;
        EXPECT_FALSE(holds(ip(6, 1, 2, 6, segment(4, 3)))) << kind;
    }
}

TEST(Times, InEachForm) {
    constexpr Nanoseconds now = 1'700'000'000 * second;
    for (const char* text :
         {"2023-11-14T22:13:20Z", "2023-11-14 23:43:20+01:30", "2023-11-14T17:13:20.000000-0500", " now "})
        EXPECT_EQ(parse_time(text, now), now) << text;
    EXPECT_EQ(parse_time("10m ago", now), now - 600 * second);
    EXPECT_EQ(parse_time(format_time(now + 5 * millisecond), 0), now + 5 * millisecond);
    for (const char* text :
         {"2023-02-30T00:00:00Z", "2023-11-14T25:00:00Z", "2023-11-14T22:13:20+1", "ago", ""})
        EXPECT_FALSE(parse_time(text, now)) << text;
}

TEST(Histogram, IsWithinAnEighth) {
    for (uint64_t value = 1; value < UINT64_MAX / 4; value = value * 3 + 1) {
        Histogram histogram;
        histogram.add(value);
        EXPECT_GE(histogram.quantile(0.5), value);
        EXPECT_LE(histogram.quantile(0.5), value + value / 8);
    }
}

}  // namespace idslb::recording_tests
