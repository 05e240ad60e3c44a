#include <gtest/gtest.h>

#include <numeric>

#include "balance/bucket_table.hpp"
#include "balance/core_plan.hpp"
#include "balance/ownership.hpp"
#include "base/error.hpp"
#include "frames.hpp"

using namespace idslb;

namespace {

BucketTable table_for(size_t count) {
    return BucketTable(numbers_below(count));
}

TEST(BucketTable, SharesEquallyAndMovesOnlyWhatANewWorkerTakes) {
    for (const size_t count : {1, 2, 6, 32, 95}) {
        const BucketTable before = table_for(count), after = table_for(count + 1);
        std::vector<int> shares(count + 1);
        for (size_t bucket = 0; bucket < BucketTable::size; ++bucket) {
            ++shares.at(after.worker(bucket));
            ASSERT_TRUE(after.worker(bucket) == before.worker(bucket) || after.worker(bucket) == count);
        }
        EXPECT_LE(std::ranges::max(shares) - std::ranges::min(shares), 1);
    }
}

// Bit by bit, as the RSS specification has it.
uint32_t toeplitz(Bytes input) {
    uint32_t hash = 0;
    for (size_t bit = 0; bit < input.size() * 8; ++bit) {
        if ((input[bit / 8] & (0x80 >> bit % 8)) != 0) hash ^= std::rotl(0x6d5a6d5aU, static_cast<int>(bit));
    }
    return hash;
}

TEST(Ownership, IsTheCoreThatRssDeliversTo) {
    const Ownership ownership({4, 7, 9}, 128);
    frames::Chance chance;
    for (int round = 0; round < 2000; ++round) {
        const unsigned version = chance.version();
        const frames::Data data = frames::frame(
            frames::ip(version, chance.below(1 << 24), chance.below(1 << 24), 17, frames::udp(1, 2)));
        const uint32_t hash =
            toeplitz(version == 4 ? Bytes(data).subspan(26, 8) : Bytes(data).subspan(22, 32));
        ASSERT_EQ(ownership.owner(frames::parse(data).address_fold),
                  ownership.cores()[ownership.queue_of_table_entry(hash % 512)]);
    }
}

Topology two_sockets() {
    Topology topology;
    for (unsigned cpu = 0; cpu < 32; ++cpu) {
        topology.node_of_cpu[cpu] = cpu < 16 ? 0 : 1;
        topology.allowed.insert(cpu);
    }
    return topology;
}

TEST(CorePlan, ChoosesCoresOnThePortsNode) {
    const CorePlan plan = plan_cores({}, 4, true, two_sockets(), {1});
    ASSERT_EQ(plan.threads.size(), 2);
    for (const ThreadPlan& thread : plan.threads)
        EXPECT_TRUE(thread.node == 1 && thread.receives && thread.transmits && thread.has_cpu_to_itself);
}

TEST(CorePlan, KeepsEachLinkOnItsNodeUnlessThatIdlesWorkers) {
    const CorePlan plan = plan_cores({{2, 18}, {3}, {4, 5, 20}}, 3, true, two_sockets(), {0, 1});
    EXPECT_EQ(plan.threads.size(), 3);
    EXPECT_TRUE(plan.workers_have_own_cpus);
    EXPECT_EQ(plan.workers_for(1, {0, 1}), std::vector<uint8_t>{2});
    EXPECT_EQ(plan.rx_cores_for(0, {0, 1}), std::vector<uint8_t>{0});
    EXPECT_EQ(plan.workers_for(1, {1}).size(), 3);
}

TEST(CorePlan, RefusesACpuThatTheHostLacks) {
    EXPECT_THROW(plan_cores({{32}, {}, {}}, 1, true, two_sockets(), {0}), InputError);
}

}  // namespace
