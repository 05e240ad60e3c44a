#include "daemon/stats/worker_problems.hpp"
#include "worker_rig.hpp"

using namespace idslb;

namespace {

using Supervision = fakes::WorkerRig;
using Restarts = fakes::WorkerRig;
using RuleReloads = fakes::WorkerRig;
using ConfigReloads = fakes::WorkerRig;
using WorkerHealth = fakes::WorkerRig;

TEST_F(Supervision, StartsACrashedInstanceAgainAfterAWaitThatDoubles) {
    start_ready();
    for (const Nanoseconds wait : {100 * millisecond, 200 * millisecond, 400 * millisecond}) {
        const size_t before = launched.size();
        end(launched.back(), 1);
        pass(wait - 1);
        ASSERT_EQ(launched.size(), before);
        pass(1);
        ASSERT_EQ(launched.size(), before + 1);
        EXPECT_EQ(launched.back().instance, 1);
    }
    EXPECT_EQ(workers().supervisor().restarts(0), 0);
    EXPECT_EQ(workers().supervisor().restarts(1), 3);
    EXPECT_EQ(workers().supervisor().start_problem(),
              "Suricata instance 1 failed to start: it exited with status 1");
    make_ready(launched.back());
    EXPECT_EQ(workers().supervisor().start_problem(), "");
    EXPECT_TRUE(workers().registry().all_ready());
}

TEST_F(Supervision, AFirstStartThatFailsEndsARunWhoseWireNeedsWorkers) {
    settings.failure.pass_when_down = false;
    start();
    EXPECT_THROW(end(launched[0], 1), std::runtime_error);
}

TEST_F(Supervision, AnyCrashEndsARunThatReplacesNoWorkers) {
    start(false);
    make_ready(launched[0]);
    EXPECT_THROW(end(launched[0], 1), std::runtime_error);
}

TEST_F(Supervision, KillsAProcessThatNeverBecomesReady) {
    start();
    make_ready(launched[0]);
    pass(Supervisor::max_start);
    EXPECT_FALSE(launched[1].was_killed());
    pass(1);
    EXPECT_TRUE(launched[1].was_killed());
    EXPECT_FALSE(launched[0].was_killed());
}

TEST_F(Supervision, KillsAProcessThatStaysFrozenAndSparesOneThatRecovers) {
    start_ready();
    path.freeze(launched[0]);
    path.freeze(launched[1]);
    pass(1);
    pass(settings.failure.hung_timeout - 1);
    EXPECT_FALSE(launched[0].was_killed());
    path.seen[launched[1].slots.front()] = {.open = true};
    pass(1);
    EXPECT_TRUE(launched[0].was_killed());
    EXPECT_FALSE(launched[1].was_killed());
}

TEST_F(Supervision, CutsOffAProcessThatBreaksTheProtocol) {
    start_ready();
    report(launched[0], IDSLB_READY);
    EXPECT_TRUE(path.seen[launched[0].slots.front()].cut_off);
    EXPECT_TRUE(launched[0].was_killed());
}

TEST_F(Supervision, AStopStartsNothingAgainAndNotesAnUncleanExit) {
    start_ready();
    end(launched[0], 1);
    workers().expect_exits();
    workers().dismiss_all();
    EXPECT_TRUE(launched[1].was_dismissed());
    EXPECT_FALSE(workers().are_all_gone());
    end(launched[1], 1);
    pass(60 * second);
    EXPECT_EQ(launched.size(), 2);
    EXPECT_TRUE(workers().are_all_gone());
    EXPECT_FALSE(workers().supervisor().all_exited_cleanly());
}

TEST_F(Restarts, KeepTheOldProcessUntilItsConnectionsHaveEnded) {
    start_ready();
    fakes::Process& old = launched[0];
    path.connections[old.slots.front()] = 3;
    workers().restart({0}, 60 * second, keep_answer());
    pass(second);
    EXPECT_TRUE(path.new_flows_go_to.empty());

    make_ready(launched.at(2));
    pass(second);
    EXPECT_EQ(path.new_flows_go_to, (Slots{launched[2].slots.front(), launched[1].slots.front()}));
    EXPECT_FALSE(old.was_dismissed());

    path.connections = {};
    pass(second);
    EXPECT_TRUE(old.was_dismissed());
    EXPECT_TRUE(answer.is_null());
    end(old, 0);
    pass(second);
    EXPECT_EQ(answer["instances"][0]["outlasted"], 0);
    EXPECT_FALSE(old.was_killed());
    EXPECT_EQ(workers().supervisor().crashes(), 0);
}

TEST_F(Restarts, EndAnOldProcessThatOutlastsTheDrainAndKillOneThatWillNotExit) {
    start_ready();
    path.connections[launched[0].slots.front()] = 3;
    workers().restart({0}, 60 * second, keep_answer());
    make_ready(launched.at(2));
    pass(second);
    pass(61 * second);
    EXPECT_TRUE(launched[0].was_dismissed());
    EXPECT_FALSE(launched[0].was_killed());
    pass(91 * second);
    EXPECT_TRUE(launched[0].was_killed());
    end(launched[0], 9);
    pass(second);
    EXPECT_EQ(answer["instances"][0]["outlasted"], 3);
}

TEST_F(Restarts, StopAtASuccessorThatExits) {
    start_ready();
    workers().restart({0, 1}, 0, keep_answer());
    EXPECT_THROW(workers().restart({1}, 0, {}), std::runtime_error);
    end(launched.at(2), 1);
    pass(second);
    EXPECT_EQ(error(), "instance 0 was not replaced, and carries on: the new Suricata exited with status 1");
    EXPECT_EQ(launched.size(), 3);
    EXPECT_TRUE(workers().registry().all_ready());
}

TEST_F(Restarts, RefuseASuccessorThatHasLostAllRules) {
    start_ready();
    workers().restart({0}, 0, keep_answer());
    make_ready(launched.at(2), 0);
    pass(second);
    EXPECT_NE(error().find("loaded no rules"), std::string::npos);
    EXPECT_TRUE(launched[2].was_killed());
    EXPECT_FALSE(launched[0].was_dismissed());
    EXPECT_TRUE(path.new_flows_go_to.empty());
}

TEST_F(Restarts, LetTheSuccessorTakeOverFromAProcessThatCrashesMeanwhile) {
    start_ready();
    workers().restart({0}, 0, keep_answer());
    end(launched[0], 1);
    pass(second);
    make_ready(launched.at(2));
    pass(second);
    pass(60 * second);
    EXPECT_EQ(launched.size(), 3);
    EXPECT_EQ(answer["instances"][0]["pid"], launched[2].pid);
}

TEST_F(RuleReloads, GoThroughTheInstancesOneAtATime) {
    start_ready();
    workers().reload_rules(keep_answer());
    pass(second);
    EXPECT_TRUE(launched[0].takes_reload_order());
    EXPECT_FALSE(launched[1].takes_reload_order());
    report(launched[0], IDSLB_RELOADED, 11);
    pass(second);
    EXPECT_TRUE(launched[1].takes_reload_order());
    report(launched[1], IDSLB_RELOADED, 12);
    pass(second);
    EXPECT_EQ(answer["instances"][1]["rules_loaded"], 12);
}

TEST_F(RuleReloads, StopAtTheFirstFailure) {
    start_ready();
    workers().reload_rules(keep_answer());
    report(launched[0], IDSLB_NOT_RELOADED);
    pass(second);
    EXPECT_TRUE(error().starts_with("instance 0 could not reload"));
    EXPECT_FALSE(launched[1].takes_reload_order());
}

TEST_F(RuleReloads, GiveUpOnAProcessThatNeverAnswers) {
    start_ready();
    workers().reload_rules(keep_answer());
    pass(901 * second);
    EXPECT_TRUE(error().starts_with("instance 0 did not finish"));
}

TEST_F(ConfigReloads, AddAnInstanceAndDrainOneThatIsRemoved) {
    start_ready();
    Settings next = settings;
    next.suricata.instances = 3;
    reload(next);
    make_ready(launched.at(2));
    EXPECT_EQ(path.new_flows_go_to.size(), 3);

    next.suricata.instances = 2;
    reload(next);
    EXPECT_EQ(path.new_flows_go_to.size(), 2);
    pass(second);
    EXPECT_TRUE(launched[2].was_dismissed());
    end(launched[2], 0);
    pass(60 * second);
    EXPECT_EQ(launched.size(), 3);
}

TEST_F(ConfigReloads, KeepWhatThereAreNoSlotsFor) {
    start_ready();
    Settings next = settings;
    next.suricata.instances = path.count();
    next.suricata.threads = 3;
    EXPECT_EQ(reload(next).kept, (std::vector<std::string>{"suricata.threads", "suricata.instances"}));
    EXPECT_EQ(settings.suricata.workers(), 2);
    EXPECT_EQ(launched.size(), 2);
}

TEST_F(ConfigReloads, ReplaceEveryProcessAtAChangeOfModeAndTakeNoOtherMeanwhile) {
    start_ready();
    const Settings first = settings;
    Settings next = settings;
    next.mode = Mode::inline_ids;
    reload(next);
    EXPECT_THROW(reload(first), std::runtime_error);
    for (const size_t successor : {2, 3}) {
        make_ready(launched.at(successor));
        pass(second);
    }
    EXPECT_EQ(answer["instances"].size(), 2);
    EXPECT_EQ(workers().registry().find(1)->mode, Mode::inline_ids);
}

TEST_F(ConfigReloads, EndAnEarlierDrainOnceTheNewModeIsInForce) {
    settings.mode = Mode::inline_ids;
    start_ready();
    const fakes::Process& draining = launched[0];
    path.connections[draining.slots.front()] = 3;
    workers().restart({0}, 600 * second, [](const Json&) {});
    make_ready(launched.at(2));
    pass(second);

    Settings next = settings;
    next.mode = Mode::ips;
    reload(next);
    pass(second);
    EXPECT_FALSE(draining.was_dismissed());
    const auto problems = find_worker_problems(workers(), settings, path.seen);
    ASSERT_EQ(problems.size(), 3);
    EXPECT_TRUE(problems[0].text.starts_with("the draining process 100 of instance 0 still runs as"));

    for (const size_t successor : {3, 4}) {
        make_ready(launched.at(successor));
        pass(second);
    }
    EXPECT_TRUE(draining.was_dismissed());
}

TEST_F(WorkerHealth, ShowsAFreezeAtOnceAndKillsNobodyHoweverOftenItIsRead) {
    start_ready();
    path.freeze(launched[1]);
    for (int reading = 0; reading < 3; ++reading) {
        const auto problems = find_worker_problems(workers(), settings, path.seen);
        ASSERT_EQ(problems.size(), 1);
        EXPECT_EQ(problems[0].condition, Condition::worker_frozen);
        now += settings.failure.hung_timeout;
    }
    EXPECT_FALSE(launched[1].was_killed());
}

TEST_F(WorkerHealth, NamesAProcessWithNoRulesOrInTheWrongMode) {
    start();
    make_ready(launched[0], 0);
    settings.mode = Mode::inline_ids;
    const auto problems = find_worker_problems(workers(), settings, path.seen);
    ASSERT_EQ(problems.size(), 2);
    EXPECT_EQ(problems[0].condition, Condition::no_rules);
    EXPECT_EQ(problems[1].condition, Condition::wrong_mode);
}

}  // namespace
