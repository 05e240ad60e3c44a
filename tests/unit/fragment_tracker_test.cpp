#include "packet/fragment_tracker.hpp"

#include <gtest/gtest.h>

#include "frames.hpp"

using namespace idslb;
using namespace frames;

namespace {

class Fragments : public testing::Test, public FragmentTracker::Listener {
protected:
    void add(const Data& packet, Nanoseconds now = 0) {
        const uint32_t slot = tracker.reserve();
        held.at(slot) = {frames::frame(packet), parse(frames::frame(packet))};
        tracker.add(slot, {{}, 1, true}, now);
    }

    Bytes frame(uint32_t slot) override { return held.at(slot).first; }
    ParsedPacket& parsed(uint32_t slot) override { return held.at(slot).second; }
    void release(uint32_t slot, bool matched) override {
        (matched ? keys : unmatched).push_back(parsed(slot).key);
    }

    std::array<std::pair<Data, ParsedPacket>, 32> held;
    FragmentTracker tracker{32, 100, *this};
    std::vector<FlowKey> keys;
    std::vector<FlowKey> unmatched;
    const Data datagram = ip(4, 1, 2, 17, udp(3, 4, Data(60)));
};

TEST_F(Fragments, GetTheirFlowsKeyInAnyOrderAndSize) {
    Chance chance;
    for (size_t id = 0; id < 500; ++id) {
        const Data packet = id % 2 == 0 ? datagram : tunnel(chance.below(tunnel_kinds), datagram);
        const size_t size = 8 + 8 * chance.below(5);
        std::vector<Data> pieces;
        for (size_t at = 0; at + 20 < packet.size(); at += size)
            pieces.insert(pieces.begin() + chance.below(pieces.size() + 1), fragment(packet, id, at, size));
        keys.clear();
        for (const Data& piece : pieces) add(piece);
        ASSERT_EQ(keys, std::vector(pieces.size(), parse(frames::frame(packet)).key)) << id;
    }
}

TEST_F(Fragments, WaitForTheFirstOnlySoLong) {
    add(fragment(datagram, 1, 16, 16), 1000);
    tracker.expire(1099);
    EXPECT_EQ(tracker.held(), 1);
    tracker.expire(1100);
    EXPECT_EQ(unmatched.size(), 1);
}

TEST_F(Fragments, WithoutAHeadAreBoundedAndDisplaceNoKnownDatagram) {
    add(fragment(datagram, 9999, 0, 16));
    for (size_t id = 0; id < 5000; ++id) add(fragment(datagram, id, 16, 16));
    EXPECT_EQ(unmatched.size() + tracker.held(), 5000);
    EXPECT_LE(tracker.held(), 32);
    add(fragment(datagram, 9999, 16, 100));
    EXPECT_EQ(keys.size(), 2);
}

TEST_F(Fragments, FollowTheFirstHeadAndNotASecond) {
    add(fragment(datagram, 1, 0, 16));
    add(fragment(ip(4, 1, 2, 17, udp(5, 6, Data(60))), 1, 0, 16));
    add(fragment(datagram, 1, 16, 100));
    EXPECT_EQ(keys, std::vector(3, parse(frames::frame(datagram)).key));
}

}  // namespace
