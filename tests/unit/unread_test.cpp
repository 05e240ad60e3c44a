#include <gtest/gtest.h>

#include "balance/unread_share.hpp"
#include "config/changes.hpp"
#include "flow_rig.hpp"

namespace idslb::unread_tests {

// A link whose workers are asked ten times a second.
struct Link {
    void add(idslb_unread reason, uint64_t packets) {
        totals[reason].packets += packets;
        totals[reason].bytes += packets * 100;
    }
    // The packets are those of each tenth of a second. Returns how often the decision changed.
    int run(int seconds, uint64_t read, uint64_t unread, idslb_unread reason = IDSLB_UNREAD_NO_SESSION) {
        int changes = 0;
        for (int step = 0; step < 10 * seconds; ++step) {
            add(IDSLB_READ, read);
            add(reason, unread);
            const bool before = share.is_too_high();
            share.note(totals, now += 100 * millisecond);
            changes += share.is_too_high() != before ? 1 : 0;
        }
        return changes;
    }

    UnreadShare share;
    UnreadShare::Counts totals{};
    Nanoseconds now = 1000 * second;
};

TEST(UnreadShare, JustOverFivePercentIsFoundWithinFiveSecondsAndJustUnderNever) {
    Link link;
    EXPECT_EQ(link.run(100, 951, 49), 0);
    link.run(100, 1000, 0);
    link.run(5, 949, 51);
    EXPECT_TRUE(link.share.is_too_high());
    EXPECT_NEAR(link.share.share(), 0.051, 1e-9);
}

TEST(UnreadShare, ASpellEndsWithinFiveSecondsWhetherTheLinkIsBusyOrIdle) {
    for (const uint64_t read : {1000, 0}) {
        Link link;
        link.run(10, 0, 1000);
        EXPECT_EQ(link.run(5, read, 0), 1);
        EXPECT_EQ(link.share.share(), 0);
    }
}

TEST(UnreadShare, AShareThatWaversAroundTheLimitMakesOneSpell) {
    Link link;
    int changes = 0;
    for (int round = 0; round < 5; ++round) {
        changes += link.run(6, 945, 55);
        changes += link.run(6, 955, 45);
    }
    EXPECT_EQ(changes, 1);
}

TEST(UnreadShare, AFewPacketsOnAnIdleLinkProveNothing) {
    Link link;
    for (int minute = 0; minute < 10; ++minute) {
        link.add(IDSLB_UNREAD_BAD_CHECKSUM, 4);
        EXPECT_EQ(link.run(60, 0, 0), 0);
    }
}

TEST(UnreadShare, ASlowLinkThatIsWhollyUnreadIsFound) {
    Link link;
    for (int packet = 0; packet < 10; ++packet) {
        link.add(IDSLB_UNREAD_BAD_CHECKSUM, 1);
        link.run(3, 0, 0);
    }
    EXPECT_TRUE(link.share.is_too_high());
}

TEST(UnreadShare, TheMainReasonIsThatOfTheLastSeconds) {
    Link link;
    link.run(30, 0, 1000, IDSLB_UNREAD_BAD_CHECKSUM);
    link.run(5, 0, 10, IDSLB_UNREAD_MEMCAP);
    EXPECT_EQ(link.share.main_reason(), IDSLB_UNREAD_MEMCAP);
}

TEST(UnreadFlow, KeepsTheLatestReasonThatItsWorkerTold) {
    rig::Rig rig;
    const rig::Conversation connection;
    rig.open(connection);
    const Flow before = rig.flow();
    for (const idslb_unread reason : {IDSLB_UNREAD_MEMCAP, IDSLB_UNREAD_BAD_CHECKSUM,
                                      IDSLB_UNREAD_PARSER_LOST, IDSLB_UNREAD_NO_SESSION, IDSLB_READ}) {
        idslb_verdict verdict{};
        verdict.flags = idslb_reading_flags(reason);
        EXPECT_EQ(rig.send(connection, true, "data", verdict), Outcome::inspected_pass);
        rig.send(connection, false);
        verdict.flags = IDSLB_READING_FLAGS;  // no reason that we know
        rig.send(connection, true, "data", verdict);
        EXPECT_EQ(rig.flow().coverage.unread(), reason);
        EXPECT_EQ(rig.flow().generation(), before.generation());
    }
    EXPECT_EQ(rig.flow().coverage.state(), before.coverage.state());
}

TEST(SilentPort, OnlyATapIsWatchedByDefaultAndAReloadChangesThat) {
    const auto read = [](const std::string& mode, const std::string& more) {
        return parse_settings("mode = '" + mode + "'\n[[port]]\ndevice = 'a'\npeer = 'b'\n" + more +
                                  "\n[[port]]\ndevice = 'b'\n",
                              "sensor.toml");
    };
    const auto allowed = [](const Settings& settings) { return settings.silence_allowed(settings.ports[0]); };
    EXPECT_EQ(allowed(read("ids", "")), 60 * second);
    EXPECT_EQ(allowed(read("ids", "silent_after = 'off'")), 0);
    EXPECT_EQ(allowed(read("inline-ids", "")), 0);
    EXPECT_EQ(allowed(read("inline-ids", "silent_after = '5m'")), 300 * second);

    Settings next = read("ids", "silent_after = '2s'");
    EXPECT_TRUE(keep_fixed_settings(read("ids", ""), next).empty());
    EXPECT_EQ(allowed(next), 2 * second);
    next = read("ids", "silent_after = '3s'\nmtu = 1400");
    EXPECT_EQ(keep_fixed_settings(read("ids", ""), next), std::vector<std::string>{"port"});
    EXPECT_EQ(allowed(next), 3 * second);
}

}  // namespace idslb::unread_tests
