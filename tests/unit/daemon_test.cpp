#include <gtest/gtest.h>

#include <thread>

#include "base/background.hpp"
#include "base/json.hpp"
#include "daemon/flow_scanner.hpp"
#include "daemon/snapshot_sources.hpp"
#include "daemon/stats/health.hpp"

using namespace idslb;

namespace {

class HealthStates : public testing::Test {
protected:
    HealthStates() {
        facts.worker_threads = 2;
        facts.inspecting_threads = 2;
        facts.ports.push_back({.name = "wan"});
    }

    std::string state_after(Nanoseconds time) {
        facts.now += time;
        health.review(facts);
        return health.describe()["state"];
    }

    HealthFacts facts;
    Health health;
};

TEST_F(HealthStates, FailOnlyWhenTheWireCarriesNothing) {
    EXPECT_EQ(state_after(second), "ok");
    facts.inspecting_threads = 0;
    EXPECT_EQ(state_after(second), "degraded");
    facts.passes_without_workers = false;
    EXPECT_EQ(state_after(second), "failed");
    facts.enforcing = false;
    EXPECT_EQ(state_after(second), "degraded");
    facts.ports[0].link_is_up = false;
    EXPECT_EQ(state_after(second), "failed");
}

TEST_F(HealthStates, ShowALossForFourSeconds) {
    facts.losses[static_cast<size_t>(LossPlace::nic)] = 1;
    EXPECT_EQ(state_after(second), "degraded");
    EXPECT_EQ(health.conditions()["packets_lost"], true);
    EXPECT_EQ(state_after(3 * second), "degraded");
    EXPECT_EQ(state_after(second), "ok");
}

TEST_F(HealthStates, ShowASilentPortUntilItsNextPacket) {
    facts.ports[0].silence_allowed = 60 * second;
    EXPECT_EQ(state_after(600 * second), "ok");
    EXPECT_EQ(state_after(60 * second), "degraded");
    facts.ports[0].offloaded = 1;
    EXPECT_EQ(state_after(second), "ok");
}

TEST(Snapshots, FollowTheSettingsAndThePortsTraits) {
    Settings settings = parse_settings("mode = 'ids'\nport = [{device = 'a'}]", "f");
    const CorePlan plan{
        .threads = {{0, 0, true, false, false}}, .workers = {{0}}, .worker_nodes = {0}, .control = {0}};
    PortTraits traits;
    const QueuePlan wire(settings, plan, {traits});
    const SnapshotSources sources(settings, plan, wire, 1);
    EXPECT_EQ(make_snapshot(sources).freeze_timeout, second);
    EXPECT_TRUE(make_snapshot(sources).misses_packets);
    settings.failure.freeze_timeout = millisecond;
    EXPECT_EQ(make_snapshot(sources).freeze_timeout, millisecond);

    traits.is_paced = true;
    const QueuePlan file(settings, plan, {traits});
    const Snapshot paced = make_snapshot({settings, plan, file, 1});
    EXPECT_EQ(paced.freeze_timeout, 0);
    EXPECT_FALSE(paced.misses_packets);
}

TEST(ReplayPace, WaitsForVerdictsAndOpensItsWindowWhileNoneIsOnAFlow) {
    ReplayPace pace;
    pace.note_load({.awaiting_verdict = 9});
    EXPECT_EQ(pace.allowance(), 0);
    pace.note_load({.awaiting_verdict = 9, .since_flow_verdict = 6400});
    EXPECT_EQ(pace.allowance(), 100);
    pace.note_read(64);
    EXPECT_EQ(pace.allowance(), 0);
}

TEST(ReplayPace, IsStalledOnlyIfNothingWillFreeABuffer) {
    ReplayPace pace;
    const auto stalls = [&pace](const PathLoad& load) {
        pace.note_load(load);
        pace.note_read(0);
        return pace.is_stalled();
    };
    EXPECT_FALSE(stalls({.now = second, .awaiting_verdict = 1}));
    EXPECT_TRUE(stalls({.now = second}));
    EXPECT_FALSE(stalls({.now = 2 * second, .makes_copies = true}));
    EXPECT_TRUE(stalls({.now = 3 * second, .makes_copies = true}));
}

TEST(FlowScanner, LetsScansThatWaitShareOnePassInTheirOrder) {
    constexpr uint32_t capacity = 64;
    std::vector<Flow> memory(FlowTable::bytes_for(capacity) / sizeof(Flow) + 1);
    FlowTable table(std::as_writable_bytes(std::span(memory)), capacity, KeyedHash(1));
    for (const FlowKey& key : {FlowKey{1, 0, 0}, FlowKey{2, 0, 0}}) table.insert(table.hash_of(key), key, {});
    EventLoop loop;
    const auto view = [&table](unsigned) { return Datapath::FlowsView{&table, table.end(), 0, {}}; };
    FlowScanner scanner(loop, {1, view, {}});

    std::string visits;
    std::function<void(char)> start = [&](char name) {
        const auto visit = [&, name](const ScannedFlow&) {
            // These two come too late for the pass that has begun.
            if (visits.empty()) {
                start('c');
                start('d');
            }
            visits += name;
            return false;
        };
        scanner.start({.visit = visit, .in_turn = true});
    };
    start('a');
    start('b');
    loop.run_until([&visits] { return visits.size() == 8; }, 10 * second);
    EXPECT_EQ(visits, "ababcdcd");
}

TEST(Background, WorksOnAnotherThreadAndCallsBackInOrder) {
    EventLoop loop;
    Background background(loop);
    std::thread::id worker;
    std::string calls;
    const auto note_failure = [&calls](const std::exception& error) { calls += error.what(); };
    background.run([] {}, [&calls] { calls += "cancelled "; }, note_failure);
    background.cancel();
    background.run([&worker] { worker = std::this_thread::get_id(); }, [&calls] { calls += "done "; },
                   note_failure);
    background.run([] { throw std::runtime_error("failed"); }, [&calls] { calls += "not done"; },
                   note_failure);
    loop.run_until([&calls] { return calls.ends_with("failed"); }, 10 * second);
    EXPECT_EQ(calls, "done failed");
    EXPECT_NE(worker, std::this_thread::get_id());
}

}  // namespace
