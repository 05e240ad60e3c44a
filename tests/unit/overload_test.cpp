#include <gtest/gtest.h>

#include <deque>

#include "balance/fair_queue.hpp"
#include "balance/memory_plan.hpp"
#include "balance/shedding.hpp"
#include "balance/worker_life.hpp"
#include "frames.hpp"
#include "idslb/allowances.h"
#include "packet/congestion_mark.hpp"

namespace idslb::overload_tests {

using Advice = FairQueue::Advice;

// A worker that takes 10 microseconds a packet, behind the queue.
struct Simulation {
    void offer(uint32_t flow, bool is_tcp) {
        const auto advice = fair.is_congested()
                                ? fair.judge(flow, is_tcp, static_cast<uint32_t>(queue.size()), now)
                                : Advice::take;
        if (queue.size() == 2048 || advice == Advice::refuse || (advice == Advice::signal && is_tcp)) {
            ++refused[flow];
        } else {
            queue.push_back({flow, fair.is_congested() && fair.enter(flow), now,
                             static_cast<uint32_t>(queue.size() + 1)});
        }
    }
    void serve() {
        now += 10 * microsecond;
        if (queue.empty()) return;
        const Entry entry = queue.front();
        queue.pop_front();
        if (entry.counted) fair.leave(entry.flow);
        last_wait = now - entry.since;
        if (++served[entry.flow] % 16 == 0) fair.note_wait(last_wait, entry.backlog, now);
    }

    struct Entry {
        uint32_t flow;
        bool counted;
        Nanoseconds since;
        uint32_t backlog;
    };
    FairQueue fair;
    std::deque<Entry> queue;
    std::array<unsigned, 4> served{};
    std::array<unsigned, 4> refused{};
    Nanoseconds now = second;
    Nanoseconds last_wait = 0;
};

TEST(FairQueue, LeavesABurstAlone) {
    Simulation simulation;
    for (int packet = 0; packet < 900; ++packet) simulation.offer(1, true);
    for (int step = 0; step < 20000; ++step) {
        if (step % 2 == 0) simulation.offer(1, true);
        simulation.serve();
    }
    EXPECT_EQ(simulation.refused[1], 0);
}

TEST(FairQueue, DoesNotTakeSeparateBurstsForOneDelay) {
    FairQueue fair;
    for (Nanoseconds now = second; now < 2 * second; now += 50 * millisecond) {
        fair.note_wait(10 * millisecond, 1000, now);
        fair.note_empty();
    }
    EXPECT_FALSE(fair.is_congested());
}

TEST(FairQueue, GivesFloodsEqualSharesAndALightFlowAShortWait) {
    Simulation simulation;
    for (int step = 0; step < 200000; ++step) {
        if (step == 100000) simulation.served = simulation.refused = {};
        for (int packet = 0; packet < 5; ++packet) simulation.offer(1, false);
        simulation.offer(2, false);
        if (step % 100 == 0) simulation.offer(3, true);
        simulation.serve();
    }
    EXPECT_EQ(simulation.refused[3], 0);
    EXPECT_NEAR(simulation.served[1], simulation.served[2], 5000);
    EXPECT_GT(simulation.served[1] + simulation.served[2], 98000);
    EXPECT_LT(simulation.last_wait, 2 * FairQueue::target);
}

TEST(FairQueue, SignalsAHeavyConnectionNowAndThenAndStopsWhenTheQueueIsShort) {
    FairQueue fair;
    for (const Nanoseconds now : {second - FairQueue::interval, second})
        fair.note_wait(2 * FairQueue::target, 256, now);
    for (int packet = 0; packet < 150; ++packet) fair.enter(1);
    EXPECT_EQ(fair.judge(1, true, 150, second), Advice::signal);
    EXPECT_EQ(fair.judge(1, true, 150, second + millisecond), Advice::take);
    EXPECT_EQ(fair.judge(1 + 512, true, 150, 2 * second), Advice::take);  // the same bucket
    EXPECT_EQ(fair.judge(1, true, 150, 2 * second), Advice::signal);
    fair.note_wait(microsecond, 1, 2 * second);
    EXPECT_FALSE(fair.is_congested());
}

TEST(CongestionMark, NeedsTheSendersLeaveAndKeepsTheChecksumRight) {
    using namespace frames;
    for (const unsigned version : {4, 6}) {
        for (uint8_t ecn = 0; ecn < 4; ++ecn) {
            Data data = link_layer(1, ip(version, 1, 2, 6, segment(3, 4)));
            const std::span<uint8_t> header = std::span(data).subspan(18, 20);
            header[1] = version == 4 ? ecn : ecn << 4;
            if (version == 4) std::ranges::copy(words({internet_checksum(header)}), &header[10]);
            EXPECT_EQ(mark_congestion(data, parse(data)), ecn != 0);
            EXPECT_EQ(header[1], ecn == 0 ? 0 : version == 4 ? 3 : 0x30);
            EXPECT_TRUE(version == 6 || internet_checksum(header) == 0);
        }
    }
}

TEST(Shedding, TakesTheHeaviestFirstAndNeverARequest) {
    EXPECT_EQ(Shedding::max_flow(1023, 2048), UINT64_MAX);
    EXPECT_EQ(Shedding::max_flow(1024, 2048), 16 << 20);
    EXPECT_EQ(Shedding::max_flow(2047, 2048), 2048);
}

TEST(Shedding, NoShareCanFillTheQueueOrTakeAnothersRoom) {
    constexpr uint32_t quota = 2048;
    const ParsedPacket packet = frames::parse(frames::frame(frames::ip(4, 1, 2, 17, frames::udp(5, 6))));
    uint32_t in_flight = 0;
    for (const Share share :
         {Share::half_open_tcp, Share::new_udp, Share::fragments, Share::other_ip, Share::not_ip}) {
        uint32_t in_share = 0;
        while (!Shedding::refusal({in_flight + in_share, quota, in_share, true}, packet, share, 0))
            ++in_share;
        EXPECT_GE(in_share, quota / 16);
        EXPECT_LT(in_share, Shedding::begins_at(quota));
        in_flight += in_share;
    }
    EXPECT_EQ(Shedding::refusal({in_flight, quota, 0, true}, packet, Share::none, 1000), std::nullopt);
}

TEST(WorkerLife, GoesOnlyForwardButForAFreeze) {
    using enum WorkerState;
    EXPECT_EQ(next_state(starting, WorkerEvent::seen_closed), starting);
    EXPECT_EQ(next_state(starting, WorkerEvent::reported_ready), ready);
    EXPECT_EQ(next_state(ready, WorkerEvent::reported_ready), std::nullopt);
    EXPECT_EQ(next_state(frozen, WorkerEvent::seen_open), ready);
    EXPECT_EQ(next_state(frozen, WorkerEvent::seen_closed), leaving);
    for (unsigned event = 0; event <= static_cast<unsigned>(WorkerEvent::cut_off); ++event) {
        EXPECT_GE(next_state(leaving, static_cast<WorkerEvent>(event)).value_or(leaving), leaving);
        EXPECT_EQ(next_state(cut_off, static_cast<WorkerEvent>(event)), cut_off);
    }
    EXPECT_EQ(name_of(ready, WorkerRole::successor), "starting");
    EXPECT_EQ(name_of(frozen, WorkerRole::draining), "frozen");
}

TEST(RestartBackOff, DoublesUpToHalfAMinuteAndStartsOverAfterAGoodRun) {
    RestartBackOff back_off;
    EXPECT_EQ(back_off.after_exit(second), 100 * millisecond);
    EXPECT_EQ(back_off.after_exit(second), 200 * millisecond);
    for (int exit = 0; exit < 20; ++exit) back_off.after_exit(second);
    EXPECT_EQ(back_off.after_exit(second), 30 * second);
    EXPECT_EQ(back_off.after_exit(61 * second), 100 * millisecond);
}

TEST(MemoryPlan, HasABufferForEveryPlaceThatCanHoldOne) {
    const Settings settings =
        parse_settings("mode = 'inline-ids'\nport = [{device = 'a', peer = 'b'}, {device = 'b'}]", "f");
    const CorePlan cores = plan_cores({{0}, {0}, {}}, 1, true, {{{0, 0}}, {0}}, {0});
    PortTraits traits;
    traits.rx_descriptors = traits.tx_descriptors = 1000;
    const MemoryPlan plan(settings, cores, QueuePlan(settings, cores, {traits, traits}),
                          [](uint32_t flows) { return size_t{flows}; });
    const MemoryPlan::PoolPlan& pool = plan.pools.at(0);
    EXPECT_EQ(pool.port_queues, 2 * (2000 + burst_size));
    EXPECT_EQ(pool.in_flight, 2 * 2048);  // a worker and its successor
    const size_t shared = plan.channels.bytes() + sizeof(idslb_allowances);
    EXPECT_EQ(plan.bytes(), shared + (8 << 20) + 1'000'000 + uint64_t{pool.size} * 2368);
}

TEST(MemoryPlan, LeavesMostOfASmallPoolToThePorts) {
    const auto cache_with = [](const std::string& dpdk) {
        const Settings settings = parse_settings("mode = 'ids'\nport = [{device = 'a'}]\n" + dpdk, "f");
        const CorePlan cores = plan_cores({{0}, {0}, {}}, 1, true, {{{0, 0}}, {0}}, {0});
        const MemoryPlan plan(settings, cores, QueuePlan(settings, cores, {PortTraits()}),
                              [](uint32_t flows) { return size_t{flows}; });
        return plan.pools.at(0).cache;
    };
    EXPECT_EQ(cache_with(""), 512);
    EXPECT_EQ(cache_with("dpdk.mempool_size = 1024"), 256);
}

TEST(MemoryPlan, AsksForAsManyBytesWhateverThePagesSize) {
    EXPECT_EQ(MemoryPlan::pages_to_add(271 << 20, 2 << 20), 200);
    EXPECT_EQ(MemoryPlan::pages_to_add(271 << 20, 1 << 30), 1);
    EXPECT_EQ(MemoryPlan::pages_to_add(1 << 30, 1 << 30), 2);
}

}  // namespace idslb::overload_tests
