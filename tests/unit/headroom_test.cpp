#include "balance/headroom.hpp"

#include <gtest/gtest.h>

#include <random>

#include "balance/heavy_flows.hpp"
#include "client/load_meter.h"

namespace idslb {
namespace {

// A thread with made-up clocks.
struct MeteredThread {
    MeteredThread() { idslb_start_meter(&meter, &load, now, cpu_time); }

    void lap(uint32_t kind, Nanoseconds running, Nanoseconds absent = 0) {
        now += running + absent;
        cpu_time += running;
        if (!idslb_note_lap(&meter, kind, now)) return;
        idslb_settle(&meter, cpu_time);
        ++system_calls;
    }
    // Polls a port on which packets come at random, for a second.
    void serve(double packets_per_microsecond, Nanoseconds per_batch, Nanoseconds per_packet) {
        std::mt19937 chance(1);
        std::exponential_distribution<double> gap(packets_per_microsecond / microsecond);
        double arrival = 0;
        while (now < second) {
            uint32_t count = 0;
            while (arrival <= static_cast<double>(now) && count < 64) {
                ++count;
                arrival += gap(chance);
            }
            lap(count, count == 0 ? 500 : per_batch + count * per_packet);
        }
    }
    double busy() const { return static_cast<double>(busy_time(load)) / static_cast<double>(now); }
    Demand demand() const { return demand_of(load, now); }

    idslb_load load{};
    idslb_meter meter{};
    Nanoseconds now = 0;
    Nanoseconds cpu_time = 0;
    unsigned system_calls = 0;
};

TEST(LoadMeter, LeavesOutPollingAndSleeping) {
    MeteredThread thread;
    while (thread.now < second) {
        thread.lap(10, 25 * microsecond);
        for (int poll = 0; poll < 25; ++poll) thread.lap(IDSLB_EMPTY_POLL, microsecond);
        thread.lap(IDSLB_REST, 5 * microsecond, 45 * microsecond);
    }
    EXPECT_NEAR(thread.busy(), 0.25, 0.001);
    EXPECT_EQ(thread.load.stalled_ns, 0U);
    EXPECT_LE(thread.system_calls, 1000U);
}

TEST(LoadMeter, TimeOffTheCpuIsNotBusyAndLimitsOnlyInABatch) {
    MeteredThread thread;
    while (thread.now < second) {
        thread.lap(10, millisecond, 3 * millisecond);
        thread.lap(IDSLB_EMPTY_POLL, 100, 6 * millisecond);
    }
    EXPECT_NEAR(thread.busy(), 0.1, 0.001);
    EXPECT_NEAR(thread.demand().cpu, 0.1, 0.001);
    EXPECT_NEAR(thread.demand().time, 0.4, 0.001);
    EXPECT_NEAR(stalled_share(thread.load), 0.75, 0.001);
}

TEST(LoadMeter, CountsLongWorkBetweenBatches) {
    MeteredThread thread;
    while (thread.now < second) {
        thread.lap(IDSLB_EMPTY_POLL, 300 * microsecond);
        thread.lap(IDSLB_REST, 0, 700 * microsecond);
    }
    EXPECT_NEAR(thread.busy(), 0.3, 0.001);
    EXPECT_NEAR(thread.demand().time, 0.3, 0.001);
}

TEST(Demand, IsThatOfFullBatchesThoughSmallOnesKeepTheThreadBusy) {
    constexpr double limit = 64.0 / (2 + 64 * 0.5);  // packets in a microsecond
    for (const double load : {0.2, 0.5, 0.9}) {
        MeteredThread thread;
        thread.serve(load * limit, 2000, 500);
        EXPECT_GT(thread.busy(), std::min(load + 0.3, 0.99));
        EXPECT_NEAR(thread.demand().time, load, 0.01);
    }
}

TEST(Demand, BurstsOfCheapPacketsDoNotHideTheCostlyOnes) {
    MeteredThread thread;
    while (thread.now < second) {
        for (int costly = 0; costly < 4; ++costly) thread.lap(1, 20 * microsecond);
        thread.lap(1, 500);
        thread.lap(60, 60 * 500);
        thread.lap(IDSLB_REST, 0, 110 * microsecond);
    }
    EXPECT_NEAR(thread.demand().time, 0.5, 0.02);
}

TEST(Demand, BatchesOfOneSizePromiseNothingAndTotalsMayWrap) {
    MeteredThread thread;
    thread.load.products = thread.load.batch_ns = UINT64_MAX - 5;
    const idslb_load before = thread.load;
    while (thread.now < second) {
        thread.lap(1, 10 * microsecond);
        thread.lap(IDSLB_REST, 0, 90 * microsecond);
    }
    EXPECT_NEAR(demand_of(load_between(before, thread.load), thread.now).time, 0.1, 0.001);
    EXPECT_EQ(demand_of({}, second).time, 0);
}

FlowName flow_between(uint32_t client, uint16_t port, uint8_t protocol = IPPROTO_UDP) {
    return {{uint64_t{0x0a000000 + client} << 32 | 0x0a090909,
             uint64_t{protocol} << FlowKey::protocol_shift | uint64_t{port} << 16 | 53, 0},
            {}};
}

TEST(HeavyFlows, AreWeighedByThePacketsThatEachSampleStandsFor) {
    std::vector<FlowSample> samples;
    for (uint16_t round = 0; round < 20; ++round) {
        samples.push_back({0, 0, 1, flow_between(1, 1000)});
        samples.push_back({0, 0, 1, flow_between(1, 1000)});
        samples.push_back({1, 0, 5, flow_between(2, 1000)});
        samples.push_back({1, 0, 5, flow_between(2, 2000 + round)});
        samples.push_back({1, 0, 8, std::nullopt});
    }
    const HeavyFlows heavy = find_heavy_flows(samples);
    EXPECT_EQ(std::tuple(heavy.of_all, heavy.of_pair, heavy.of_flow), std::tuple(400.0, 200.0, 100.0));
    EXPECT_EQ(heavy.flow->key, flow_between(2, 1000).key);
    EXPECT_FALSE(find_heavy_flows(std::span(samples).first(10)).flow);
}

// Each thread has a CPU of its own. The workers come first.
struct Sensor {
    Sensor(const std::vector<double>& workers, const std::vector<double>& rx,
           const std::vector<double>& tx = {}) {
        add(ThreadFacts::Role::worker, workers, 0);
        add(ThreadFacts::Role::rx, rx, 0);
        add(ThreadFacts::Role::tx, tx, rx.size());
    }
    void add(ThreadFacts::Role role, const std::vector<double>& loads, size_t index) {
        for (const double load : loads)
            threads.push_back({role, index++, {static_cast<unsigned>(threads.size())}, {load, load}});
    }
    void make_heavy(size_t worker, double pair, double flow, uint8_t protocol = IPPROTO_UDP) {
        threads[worker].heaviest_pair = pair;
        threads[worker].heaviest_flow = flow;
        threads[worker].flow = flow_between(1, 1000, protocol);
    }
    Headroom judge() const { return judge_headroom(threads, key); }
    std::string verdict() const {
        const Headroom headroom = judge();
        std::ostringstream text;
        text.precision(2);
        text << headroom.factor << " by " << headroom.limit;
        if (const auto& advice = headroom.advice)
            text << ", " << advice->factor << " with "
                 << remedy_names.at(static_cast<size_t>(advice->remedy));
        return text.str();
    }

    std::vector<ThreadFacts> threads;
    BalanceKey key = BalanceKey::address_pair;
};

TEST(Headroom, AnEvenLoadNeedsMoreOfWhatLimitsIt) {
    const Sensor sensor({0.5, 0.5, 0.5, 0.5}, {0.1});
    EXPECT_EQ(sensor.verdict(), "2 by worker 0, 3 with workers");
    EXPECT_EQ(sensor.judge().advice->sentence, "Run 6 workers in place of 4, with CPUs for them.");
    EXPECT_EQ(Sensor({0.1}, {0.5}, {0.2}).verdict(), "2 by core 0, 4 with rx_cores");
    EXPECT_EQ(Sensor({0.1}, {0.4}, {0.5}).verdict(), "2 by core 1, 2.5 with tx_cores");
}

TEST(Headroom, AdvisesNothingThatWouldGainLittleOrIsNotAllowed) {
    EXPECT_EQ(Sensor({0.5}, {0.48}).verdict(), "2 by worker 0");
    EXPECT_EQ(Sensor(std::vector(max_workers, 0.5), {0.1}).verdict(), "2 by worker 0");
    EXPECT_EQ(Sensor({0}, {0}).judge().factor, 1000);

    Sensor one_pair({0.1}, {0.5});
    one_pair.threads[1].heaviest_pair = 0.95;
    EXPECT_EQ(one_pair.verdict(), "2 by core 0");
}

TEST(Headroom, AHeavyPairOfManyFlowsNeedsAnotherKey) {
    Sensor sensor({0.2, 0.2, 0.2, 0.8}, {0.1});
    sensor.make_heavy(3, 0.75, 0.01);
    EXPECT_EQ(sensor.verdict(), "1.2 by worker 3, 2.8 with key");
    EXPECT_EQ(sensor.judge().worker, 3U);

    Sensor spread({0.4, 0.4}, {0.1});
    spread.key = BalanceKey::five_tuple;
    for (const size_t worker : {0, 1}) spread.make_heavy(worker, 1, 0);
    EXPECT_EQ(spread.verdict(), "2.5 by worker 0, 3.8 with workers");
}

TEST(Headroom, OneHeavyFlowCanOnlyBeBypassed) {
    Sensor sensor({0.25, 0.9}, {0.1});
    sensor.make_heavy(1, 0.8, 0.8);
    EXPECT_EQ(sensor.verdict(), "1.1 by worker 1, 4 with bypass");
    EXPECT_TRUE(sensor.judge().advice->sentence.ends_with(
        "idslbctl bypass src 10.0.0.1 and dst 10.9.9.9 and udp src port 1000 and dst port 53 --for 1h"));
    sensor.make_heavy(1, 0.8, 0.8, IPPROTO_ESP);
    EXPECT_TRUE(sensor.judge().advice->sentence.ends_with("10.9.9.9 and proto 50 --for 1h"));
}

TEST(Headroom, GivesUpASignatureOnlyIfThatGainsClearlyMost) {
    Sensor sensor({0.5, 0.5}, {0.1});
    const auto hold = [&sensor](double share) {
        for (const size_t worker : {0, 1}) sensor.threads[worker].held_by_signature = {{7, 0.05}, {9, share}};
    };
    hold(0.9);
    EXPECT_EQ(sensor.verdict(), "2 by worker 0, 3.6 with signature");
    EXPECT_EQ(sensor.judge().advice->sid, 9U);
    hold(0.7);
    EXPECT_EQ(sensor.verdict(), "2 by worker 0, 3 with workers");
}

TEST(Headroom, ThreadsThatShareCpusAddUp) {
    Sensor sensor({0.2, 0.2}, {0.1});
    for (ThreadFacts& thread : sensor.threads) thread.cpus = {1};
    EXPECT_EQ(sensor.verdict(), "2 by cpu 1, 5 with cpus");
    EXPECT_FALSE(sensor.judge().stalled);

    Sensor floating({0.4, 0.4, 0.4, 0.4}, {0.1});
    for (const size_t worker : {0, 1, 2, 3}) floating.threads[worker].cpus = {0, 1};
    EXPECT_EQ(floating.verdict(), "1.2 by cpus 0-1, 2.5 with cpus");
}

TEST(Headroom, AWorkerThatWaitsInItsWorkIsNotIdle) {
    Sensor sensor({0.05}, {0.1});
    sensor.threads[0].demand.time = 0.8;
    sensor.threads[0].stalled = 0.9375;
    EXPECT_EQ(sensor.judge().stalled, 0.9375);
    EXPECT_EQ(sensor.verdict(), "1.2 by worker 0, 2.5 with workers");
}

TEST(Headroom, IsBelowOneWhilePacketsAreLost) {
    Sensor sensor({0.3, 0.5}, {0.1});
    sensor.threads[0].lost = 0.001;
    EXPECT_LT(sensor.judge().factor, 1);
    sensor.threads[1].lost = 1;
    EXPECT_EQ(sensor.judge().factor, 0.5);
    EXPECT_EQ(sensor.judge().limit, "worker 1");
}

}  // namespace
}  // namespace idslb
