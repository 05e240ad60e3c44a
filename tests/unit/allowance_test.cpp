// What an allowance does to the flows that were dropped before it came.

#include <gtest/gtest.h>

#include "flow_rig.hpp"

namespace idslb::rig::allowance_tests {

constexpr Conversation connection;
constexpr idslb_verdict drops_again{0, IDSLB_DROP, IDSLB_BLOCK_FLOW, IDSLB_REASON_FLOW, 0};
constexpr uint8_t starts_over = IDSLB_PICK_UP | IDSLB_OPENS;

TEST(Allowing, FreesAFlowThatOnlyThisSignatureBlocked) {
    Rig rig;
    rig.open(connection);
    rig.send(connection, true, "attack", drops_flow);
    EXPECT_EQ(rig.allow(2, "port 80"), 0);
    EXPECT_EQ(rig.allow(1, "port 81"), 0);
    EXPECT_EQ(rig.send(connection, true), Outcome::blocked);
    EXPECT_EQ(rig.allow(1, "port 80"), 1);
    EXPECT_EQ(rig.send(connection, true), Outcome::inspected_pass);
    EXPECT_EQ(rig.last_sent.options.flags & starts_over, starts_over);

    rig.send(connection, true, "attack", {0, IDSLB_DROP, IDSLB_BLOCK_FLOW, IDSLB_REASON_RULE, 3});
    EXPECT_EQ(rig.send(connection, true), Outcome::blocked);
}

TEST(Allowing, FreesNoFlowThatSomethingElseDroppedToo) {
    const std::vector<std::vector<idslb_verdict>> histories{
        {{0, IDSLB_DROP, IDSLB_BLOCK_FLOW | IDSLB_OTHER_CAUSE, IDSLB_REASON_RULE, 1}},
        {{0, IDSLB_DROP, IDSLB_BLOCK_FLOW, IDSLB_REASON_MEMCAP, 1}},
        {{0, IDSLB_DROP, 0, IDSLB_REASON_RULE, 2}, drops_flow},
        {drops_packet, drops_again}};
    for (const auto& verdicts : histories) {
        Rig rig;
        rig.open(connection);
        for (const idslb_verdict& verdict : verdicts) rig.send(connection, true, "attack", verdict);
        EXPECT_EQ(rig.allow(1, "port 80"), 0);
        EXPECT_EQ(rig.send(connection, true), Outcome::blocked);
    }
}

TEST(Allowing, LeavesTheOperatorsBlock) {
    for (const bool timed : {false, true}) {
        Rig rig;
        rig.open(connection);
        rig.send(connection, true, "attack", drops_flow);
        rig.command(Action::block, "port 80", timed);
        EXPECT_EQ(rig.allow(1, "port 80"), 0);
        EXPECT_EQ(rig.send(connection, true), Outcome::blocked);
        rig.expire_orders();
        EXPECT_EQ(rig.send(connection, true), timed ? Outcome::inspected_pass : Outcome::blocked);
    }
}

TEST(Allowing, KeepsTheWorkersPlaceAfterADropOfOnePacket) {
    Rig rig;
    rig.open(connection);
    rig.send(connection, true, "attack", drops_packet);
    rig.allow(1, "port 80");
    rig.send(connection, true, "attack", bypasses_flow);
    EXPECT_EQ(rig.last_sent.options.flags & starts_over, 0);
    EXPECT_EQ(rig.send(connection, true), Outcome::bypassed);
}

TEST(Allowing, IsNotUndoneByVerdictsThatWereOnTheirWay) {
    const std::array verdicts{drops_flow, drops_again, drops_again};
    for (size_t before = 0; before < verdicts.size(); ++before) {
        Rig rig;
        rig.open(connection);
        for (size_t sent = 0; sent < verdicts.size(); ++sent)
            rig.take(connection.frame(true, tcp::ack), true);
        for (size_t at = 0; at < verdicts.size(); ++at) {
            if (at == before) rig.allow(1, "port 80");
            rig.answer(verdicts[at]);
        }
        EXPECT_EQ(rig.send(connection, true), Outcome::inspected_pass) << before;
        EXPECT_EQ(rig.last_sent.options.flags & starts_over, starts_over);
    }
}

}  // namespace idslb::rig::allowance_tests
