#include <gtest/gtest.h>

#include <random>

#include "flow_rig.hpp"
#include "packet/rejection.hpp"

namespace idslb::moves_test {
namespace {

using Finding = SequenceWatch::Finding;
using rig::Conversation;
using rig::Rig;

const std::string always = Rig::ips + std::string("adopt_window = 'always'\n");

bool is_picked_up(const Rig& rig) {
    return (rig.last_sent.options.flags & IDSLB_PICK_UP) != 0;
}

TEST(Moves, OneSideAloneEarnsNoPickUpNotEvenJustAfterTheStart) {
    Rig rig(always);
    rig.policy.adopt_until = rig.now + 60 * second;
    const Conversation connection;
    for (const auto& [end, side, flags] :
         {std::tuple(true, true, tcp::ack), std::tuple(false, true, tcp::ack),
          std::tuple(false, false, tcp::rst), std::tuple(true, false, tcp::ack),
          std::tuple(true, true, tcp::ack)}) {
        rig.send(connection.frame(end, flags, "data"), side);
        EXPECT_FALSE(is_picked_up(rig));
    }
    rig.send(connection, false);
    EXPECT_TRUE(is_picked_up(rig));
}

TEST(Moves, BothSidesEarnOneAtAnyTimeAlsoAfterAFlood) {
    Rig rig(always);
    for (size_t port = 1; port < 100; ++port) rig.send(Conversation{port}.frame(true, tcp::syn), true);
    ASSERT_GT(rig.machine.table().stats().half_open_evicted, 0);
    rig.wait(5000);
    rig.send({}, false, "data");
    rig.send(Conversation(), true);
    EXPECT_TRUE(is_picked_up(rig));
}

TEST(Moves, AlwaysIsRefusedWhereItCouldPickNothingUp) {
    EXPECT_ANY_THROW(Rig("mode = 'ips'\n[failure]\nworker_down = 'drop'\nadopt_window = 'always'\n"));
    EXPECT_FALSE(Rig("mode = 'inline-ids'\n[failure]\nadopt_window = 'Always'\n").policy.shares_link());
}

TEST(Moves, AProbeIsAnOldAckWithNoPayload) {
    const frames::Data frame = Conversation().frame(true, tcp::ack | tcp::fin, "attack");
    std::array<uint8_t, max_rejection> probe{};
    const Parser parser({}, 0, true);
    const size_t length = write_probe(frame, frames::parse(frame, parser), probe);
    const ParsedPacket parsed = frames::parse(frames::Data(probe.begin(), probe.begin() + length), parser);
    EXPECT_EQ(parsed.key, frames::parse(frame, parser).key);
    EXPECT_EQ(std::tuple(parsed.direction, parsed.tcp_flags, parsed.payload_length),
              std::tuple(0, tcp::ack, 0));
    EXPECT_EQ(std::pair(be32(probe, 38), be32(probe, 42)), std::pair(100U, 5001U));
}

// End 1 sends to end 0, which acknowledges what it has in order.
struct Download {
    explicit Download(uint32_t first) : start(first) {
        acknowledge();
        watch.follow({1, start, 0, 7});
    }
    Finding send(uint32_t block) {
        has[block] = true;
        return watch.follow({1, start + 100 * block, 100, 7});
    }
    Finding acknowledge() {
        const auto blocks = static_cast<uint32_t>(std::ranges::find(has, false) - has.begin());
        return watch.follow({0, 7, 0, start + 100 * blocks});
    }

    uint32_t start;
    std::array<bool, 40> has{};
    SequenceWatch watch{};
};

TEST(SequenceWatch, LossAndReorderingAreNoMove) {
    for (unsigned seed = 0; seed < 200; ++seed) {
        std::mt19937 random(seed);
        Download download(UINT32_MAX - random() % 8000);
        for (int step = 0; step < 200; ++step) {
            const Finding finding = random() % 2 == 0 ? download.send(random() % 40) : download.acknowledge();
            ASSERT_TRUE(finding == Finding::in_order || finding == Finding::skips) << "seed " << seed;
        }
    }
}

TEST(SequenceWatch, AMoveTakesTheWordOfBothEndsInEitherOrder) {
    Download sender_first(UINT32_MAX - 150);
    std::fill_n(sender_first.has.begin(), 5, true);
    Download receiver_first = sender_first;
    EXPECT_EQ(sender_first.send(5), Finding::skips);
    EXPECT_EQ(sender_first.send(5), Finding::skips);
    EXPECT_EQ(sender_first.acknowledge(), Finding::was_away);
    EXPECT_EQ(receiver_first.acknowledge(), Finding::acks_unseen);
    EXPECT_EQ(receiver_first.acknowledge(), Finding::acks_unseen);
    Download forged = receiver_first;
    EXPECT_EQ(forged.send(0), Finding::in_order);
    EXPECT_EQ(receiver_first.send(5), Finding::was_away);
}

TEST(SequenceWatch, AfterAMoveTheDataBeginsWhereItsReceiverWaits) {
    Download download(1000);
    download.watch.resume({0, 7, 0, 1000});
    EXPECT_EQ(download.send(3), Finding::early);
    EXPECT_EQ(download.send(0), Finding::in_order);
    EXPECT_NE(download.send(3), Finding::early);
}

TEST(SequenceWatch, FarJumpsOfOneEndAreNoMove) {
    Download download(1000);
    download.send(0);
    for (const uint32_t jump : {0x30000000U, 0x70000000U, 0xa0000000U, 0xe0000000U})
        download.watch.follow({1, 1100 + jump, 0, 7});
    EXPECT_EQ(download.acknowledge(), Finding::in_order);
    EXPECT_NE(download.send(1), Finding::was_away);
}

TEST(SequenceWatch, BytesThatCameEarlyAreNoSecondMove) {
    Download download(1000);
    download.send(1);
    download.watch.resume({0, 7, 0, 1000});
    download.acknowledge();
    download.send(0);
    EXPECT_EQ(download.acknowledge(), Finding::in_order);
}

TEST(SequenceWatch, BytesThatCameInFragmentsAreNoMove) {
    Download download(1000);
    download.has[0] = true;
    download.watch.give_up();
    EXPECT_EQ(download.acknowledge(), Finding::in_order);
    EXPECT_EQ(download.send(1), Finding::in_order);
}

}  // namespace
}  // namespace idslb::moves_test
