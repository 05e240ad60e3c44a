// The rings lie in ordinary memory, so this needs DPDK's headers and no EAL.
#include "datapath/workers/channel.hpp"

#include <gtest/gtest.h>

#include "balance/memory_plan.hpp"
#include "client/channel_end.h"

namespace idslb::channel_tests {

class ChannelTest : public testing::Test {
protected:
    static constexpr uint32_t quota = 8;

    ChannelTest() { memory.reset(shared); }

    void enqueue(uint32_t count) {
        while (count-- != 0) channel.enqueue({}, {nullptr, channel.next_sequence(), 0, 0, 0});
    }
    // The worker's side is the client library's own code.
    unsigned receive() {
        idslb_read_channel(&shared, &time, &batch);
        return batch.count;
    }
    // Passes the batch, but for the descriptor at `index`.
    void answer(unsigned index, idslb_verdict verdict) {
        std::vector<idslb_verdict> verdicts(batch.count);
        for (unsigned i = 0; i < batch.count; ++i) verdicts[i].sequence = batch.descriptors[i].sequence;
        verdicts.at(index) = verdict;
        idslb_answer(&batch, verdicts.data(), batch.count);
    }
    void send(uint32_t count) {
        enqueue(count);
        channel.publish();
        ASSERT_EQ(receive(), count);
    }

    alignas(64) std::array<std::byte, 4096> bytes{};
    ChannelMemory memory{bytes.data(), quota};
    idslb_channel shared{};
    Channel channel{shared, memory, quota};
    idslb_batch batch{};
    uint64_t time = 0;
};

TEST_F(ChannelTest, FitsTheBytesThatThePlanGivesIt) {
    const ChannelShape shape{.slots = 1, .cores = 1, .quota = quota, .largest_quota = quota, .full_slots = 1};
    EXPECT_EQ(shape.ring_size(), quota);
    EXPECT_LE(reinterpret_cast<std::byte*>(memory.verdicts + quota), &bytes.at(shape.channel_bytes()));
}

TEST_F(ChannelTest, TheWorkerGetsEveryFieldOfEachDescriptor) {
    const auto fields = [](const idslb_descriptor& each) {
        return std::tuple(static_cast<void*>(each.data), each.time_ns, each.length, each.sequence, each.flow,
                          each.kind, each.flags, each.link, each.depth, each.port);
    };
    std::array<uint8_t, 2> frame{};
    const std::vector<idslb_descriptor> sent{
        {frame.data(), UINT64_MAX, 262144, 0, IDSLB_NO_FLOW, IDSLB_PACKET, 255, 31, 16, 31},
        {&frame[1], UINT64_MAX, 60, 1, 7, IDSLB_PACKET, 0, 1, 2, 3},
        {nullptr, 0, 0, 2, 7, IDSLB_FLOW_ENDED, 0, 0, 0, 0},
        {frame.data(), 5, 14, 3, 0, IDSLB_PACKET, IDSLB_OPENS, 0, 0, 31},
        {frame.data(), 5, 14, 4, 0, IDSLB_PACKET, 0, 31, 0, 0}};
    for (const idslb_descriptor& descriptor : sent) {
        channel.enqueue(descriptor, {});
        ASSERT_EQ(receive(), 0);
        channel.publish();
        ASSERT_EQ(receive(), 1);
        EXPECT_EQ(fields(batch.descriptors[0]), fields(descriptor));
    }
}

TEST_F(ChannelTest, PairsEachVerdictWithItsRecordManyTimesRoundTheRing) {
    channel.open(1);
    for (uint32_t round = 0, next = 0; round < 40; ++round) {
        const uint32_t count = quota - round % 2;
        const uint32_t dropped = next + round % 7;
        send(count);
        answer(round % 7, {dropped, IDSLB_DROP, 0, 0, 42});
        ASSERT_EQ(channel.read_answers(), count);
        ASSERT_EQ(channel.plain_passes(), round % 7);
        for (; channel.in_flight() != 0; ++next) {
            const idslb_verdict verdict = channel.take_verdict().value_or(idslb_verdict{0, 0, 0, 0, 1});
            ASSERT_EQ(verdict.rule, next == dropped ? 42 : 0);
            ASSERT_EQ(channel.take_oldest().flow, next);
        }
    }
    EXPECT_EQ(memory.answers->listed, 40);
}

TEST_F(ChannelTest, BelievesNoVerdictFromTheFirstThatIsOutOfTurn) {
    send(4);
    answer(1, {2, IDSLB_PASS, 0, 0, 0});
    channel.read_answers();
    ASSERT_EQ(channel.plain_passes(), 1);
    channel.forget_oldest(1);
    EXPECT_EQ(channel.plain_passes(), 0);
    EXPECT_FALSE(channel.take_verdict());
}

TEST_F(ChannelTest, BelievesNoUnknownAction) {
    send(1);
    answer(0, {0, IDSLB_DROP + 1, 0, 0, 0});
    channel.read_answers();
    EXPECT_FALSE(channel.take_verdict());
}

TEST_F(ChannelTest, PassesNothingOnCountsThatCannotBe) {
    send(2);
    enqueue(1);
    memory.verdicts[0].sequence = 1000;
    for (const idslb_answers answers : {idslb_answers{3, 0}, {UINT32_MAX, 0}, {2, 1}}) {
        *memory.answers = answers;
        EXPECT_NE(channel.read_answers(), 0);
        EXPECT_EQ(channel.plain_passes(), 0);
        EXPECT_FALSE(channel.take_verdict());
    }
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
