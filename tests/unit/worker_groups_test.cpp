#include "balance/worker_groups.hpp"

#include <gtest/gtest.h>

#include "balance/fair_queue.hpp"
#include "balance/quotas.hpp"

namespace idslb::worker_groups_tests {

struct Spread {
    std::vector<unsigned> flows;            // by worker
    std::vector<std::set<uint8_t>> cores;   // by worker
    std::vector<std::set<uint8_t>> groups;  // by core
};

// Gives every core the same number of flows.
Spread spread(const WorkerGroups& groups, const Ownership& owners, size_t workers, unsigned flows_per_core) {
    Spread found{std::vector<unsigned>(workers), std::vector<std::set<uint8_t>>(workers),
                 std::vector<std::set<uint8_t>>(owners.cores().size())};
    const KeyedHash hash(1);
    for (const uint8_t core : owners.cores()) {
        ParsedPacket packet{};
        while (owners.owner(packet.address_fold) != core) ++packet.address_fold;
        for (unsigned flow = 0; flow < flows_per_core; ++flow) {
            const uint8_t worker = groups.first_choice(packet, hash(core, flow));
            ++found.flows.at(worker);
            found.cores[worker].insert(core);
            found.groups[core].insert(worker);
        }
    }
    return found;
}

TEST(WorkerGroups, EachCoreUsesFewWorkersAndAllWorkersGetTheSameShare) {
    for (const auto& [cores, workers] :
         {std::pair(12U, 96U), {12, 79}, {8, 12}, {3, 2}, {12, 5}, {4, 1}, {1, 7}}) {
        SCOPED_TRACE(testing::Message() << cores << " cores, " << workers << " workers");
        const Ownership owners(numbers_below(cores), Ownership::max_period);
        const WorkerGroups groups(numbers_below(workers), owners, BalanceKey::address_pair);
        const Spread found = spread(groups, owners, workers, 2400 * workers / cores);
        for (const auto& group : found.groups)
            EXPECT_LE(group.size(), workers / cores + std::min(workers % cores, 2U));
        for (const uint8_t worker : numbers_below(workers)) {
            EXPECT_NEAR(found.flows[worker], 2400, 200);
            EXPECT_TRUE(std::ranges::equal(groups.cores_of(worker), found.cores[worker]));
        }
    }
}

TEST(WorkerGroups, UnderFiveTupleEachCoreUsesEveryWorker) {
    const Ownership owners(numbers_below(4), Ownership::max_period);
    const WorkerGroups groups(numbers_below(16), owners, BalanceKey::five_tuple);
    for (const auto& group : spread(groups, owners, 16, 1000).groups) EXPECT_EQ(group.size(), 16);
}

TEST(WorkerGroups, AWorkerMoreInEachGroupMovesOnlyWhatTheNewOnesTake) {
    const WorkerGroups before(numbers_below(8), Ownership(numbers_below(4), 128), BalanceKey::address_pair);
    const WorkerGroups after = before.with_workers(numbers_below(12));
    ParsedPacket packet{};
    for (; packet.address_fold < 5000; ++packet.address_fold) {
        const uint64_t hash = KeyedHash(1)(packet.address_fold, 0);
        const uint8_t worker = after.first_choice(packet, hash);
        ASSERT_TRUE(worker >= 8 || worker == before.first_choice(packet, hash));
    }
}

constexpr ChannelShape twelve_cores{
    .slots = 16, .cores = 12, .quota = 256, .largest_quota = 2048, .full_slots = 8};

TEST(Quotas, AWorkersBudgetGoesToTheCoresThatHaveItInTheirGroup) {
    Quotas quotas(twelve_cores);
    quotas.set_slots_taken(4);
    quotas.set_cores(0, {5});
    quotas.set_cores(1, {5, 6});
    EXPECT_EQ(quotas.of_core(5)[0], 2048);
    EXPECT_EQ(quotas.of_core(5)[1], 1024);
    EXPECT_EQ(quotas.of_core(6)[0], 256);
}

TEST(Quotas, NeverAddUpToMoreThanThePoolHasForThem) {
    Quotas quotas(twelve_cores);
    for (const uint8_t slot : numbers_below(twelve_cores.slots)) {
        quotas.set_slots_taken(slot + 1U);
        quotas.set_cores(slot, {static_cast<uint8_t>(slot % 12)});
        uint32_t total = 0;
        for (const uint8_t core : numbers_below(12)) {
            const std::vector<uint32_t> of_core = quotas.of_core(core);
            for (size_t taken = 0; taken <= slot; ++taken) total += of_core[taken];
        }
        EXPECT_LE(total, twelve_cores.most_in_flight());
    }
}

TEST(FairQueue, ShowsADelayBeforeItSlowsAnyoneAndNotLongAfterTheLastPacket) {
    FairQueue queue;
    queue.note_wait(FairQueue::target, 100, second);
    EXPECT_FALSE(queue.is_delayed(second));
    const Nanoseconds later = second + FairQueue::interval / 2;
    queue.note_wait(FairQueue::target, 100, later);
    EXPECT_TRUE(queue.is_delayed(later));
    EXPECT_FALSE(queue.is_congested());
    EXPECT_FALSE(queue.is_delayed(later + second));
}

}  // namespace idslb::worker_groups_tests
