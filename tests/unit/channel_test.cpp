// The rings lie in ordinary memory, so this needs DPDK's headers and no EAL.
#include "datapath/workers/channel.hpp"

#include <gtest/gtest.h>
#include <rte_ring.h>

namespace idslb::channel_tests {

class ChannelTest : public testing::Test {
protected:
    struct alignas(64) Ring {
        std::array<std::byte, 4096> bytes{};

        rte_ring* make() {
            auto* ring = reinterpret_cast<rte_ring*>(bytes.data());
            rte_ring_init(ring, "test", 16, RING_F_SP_ENQ | RING_F_SC_DEQ);
            return ring;
        }
    };

    void enqueue(uint32_t count) {
        while (count-- != 0) channel.enqueue({}, {nullptr, channel.next_sequence(), 0, 0, 0});
    }
    // As a worker would, but for the sequence numbers, which are `error` off.
    unsigned answer_all(uint32_t error = 0) {
        unsigned count = 0;
        for (idslb_descriptor descriptor{};
             rte_ring_sc_dequeue_elem(descriptors, &descriptor, sizeof descriptor) == 0; ++count) {
            idslb_verdict verdict{descriptor.sequence + error, IDSLB_PASS, 0, 0, 0};
            rte_ring_sp_enqueue_elem(verdicts, &verdict, sizeof verdict);
        }
        return count;
    }

    std::array<Ring, 2> rings;
    rte_ring* descriptors = rings[0].make();
    rte_ring* verdicts = rings[1].make();
    idslb_channel shared{};
    std::array<uint8_t, 16> ports{};
    Channel channel{shared, descriptors, verdicts, ports.data(), nullptr, 16, 8};
};

TEST_F(ChannelTest, PairsEachVerdictWithItsRecordManyTimesRoundTheRing) {
    channel.open(1);
    for (uint32_t next = 0; next < 100;) {
        enqueue(7);
        ASSERT_EQ(answer_all(), 0);
        channel.publish();
        ASSERT_EQ(answer_all(), 7);
        while (channel.verdicts_waiting() != 0) {
            ASSERT_TRUE(channel.is_due(channel.verdict()));
            ASSERT_EQ(channel.take_oldest().flow, next++);
        }
        channel.free_verdicts();
    }
    EXPECT_EQ(channel.in_flight(), 0);
}

TEST_F(ChannelTest, BelievesNoVerdictOutOfTurnOrOnWhatItHasNotPublished) {
    channel.open(1);
    enqueue(1);
    EXPECT_FALSE(channel.is_due({}));
    channel.publish();
    answer_all(1);
    EXPECT_FALSE(channel.is_due(channel.verdict()));
}

TEST_F(ChannelTest, HasRoomOnlyWhileOpenAndWithinItsQuota) {
    EXPECT_FALSE(channel.has_room() || channel.allows_short_cut());
    channel.open(1);
    enqueue(3);
    EXPECT_TRUE(channel.allows_short_cut());
    for (const Nanoseconds now : {second, second + FairQueue::interval})
        channel.fair_queue.note_wait(FairQueue::target, 3, now);
    channel.follow_congestion();
    EXPECT_TRUE(channel.below_watermark() && !channel.allows_short_cut());
    enqueue(5);
    EXPECT_FALSE(channel.has_room());
}

TEST_F(ChannelTest, KeepsItsFlowsThroughAFreezeAndNotOnceItsWorkerLeaves) {
    channel.open(7);
    channel.set_state(Channel::State::frozen);
    EXPECT_TRUE(channel.view().serves(7) && !channel.has_room() && shared.closed == 0);
    channel.set_state(Channel::State::leaving);
    EXPECT_TRUE(!channel.view().serves(7) && shared.closed == 1);
}

}  // namespace idslb::channel_tests
