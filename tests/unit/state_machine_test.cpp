#include <gtest/gtest.h>

#include "flow_rig.hpp"

namespace idslb::rig {

using enum Outcome;

const std::string ips = Rig::ips;
const std::string bypass_server = "[[rule]]\naction = 'bypass'\nfilter = 'host 10.0.0.2'\n";
const std::string trusting = "[bypass]\ntrusted_tunnels = ['10.0.3.132', '10.0.3.133', '10.0.3.134']\n";
const Conversation plain;
const Conversation two_tunnels{.vnis = {7, 8}};

TEST(StateMachine, EstablishesAConnectionOnlyAtTheThirdPacket) {
    Rig rig;
    rig.send(plain.frame(true, tcp::syn), true);
    rig.send(plain.frame(false, tcp::syn | tcp::ack), false);
    rig.send(plain, false);
    EXPECT_FALSE(rig.flow().connection.is_established());
    rig.send(plain, true);
    EXPECT_TRUE(rig.flow().connection.is_established());
}

TEST(ConnectionTable, NeverForgetsAnEndOrAHandshakeAndEndsNothingOnARst) {
    using Machine = idslb::Connection;
    for (size_t from = 0; from < Machine::state_names.size(); ++from) {
        for (size_t segment = 0; segment < Machine::segment_names.size(); ++segment) {
            for (const bool from_client : {true, false}) {
                const auto kind = static_cast<Machine::Segment>(segment);
                const Machine::State to = Machine::next(static_cast<Machine::State>(from), from_client, kind);
                const auto step =
                    fmt::format("{} at {}", Machine::state_names[from], Machine::segment_names[segment]);
                EXPECT_TRUE(from < Machine::syn_answered || to >= Machine::syn_answered) << step;
                EXPECT_TRUE(from < Machine::open || to >= Machine::open) << step;
                const bool is_forgeable = kind != Machine::Segment::data && kind != Machine::Segment::fin;
                EXPECT_FALSE(is_forgeable && from < Machine::open && to >= Machine::open) << step;
                EXPECT_FALSE(is_forgeable && from != Machine::closed && to == Machine::closed) << step;
            }
        }
    }
}

// The example of architecture.md.
TEST(StateMachine, TracesAConnectionThatIsBlockedLosesItsWorkerAndIsReopened) {
    Rig rig;
    const auto steps_of = [&rig](const std::function<void()>& event) {
        FlowSteps steps;
        rig.machine.trace_into(&steps);
        event();
        rig.machine.trace_into(nullptr);
        std::string text;
        for (const FlowSteps::Step& step : steps.all())
            text += fmt::format("{} {} {}; ", step.from, step.event, step.to);
        return text;
    };
    rig.open(plain);
    EXPECT_EQ(steps_of([&] { rig.send(plain, true, "attack", drops_flow); }),
              "open data open; whole let_go skipped; inspect suricata block; ");
    rig.replace_workers();
    EXPECT_EQ(steps_of([&] { EXPECT_EQ(rig.send(plain, true, "attack"), blocked); }), "");
    const Conversation next{.server_start = 9000};
    EXPECT_EQ(steps_of([&] { rig.open(next); }),
              "unseen syn syn_sent; syn_sent syn_ack syn_answered; syn_answered data open; ");
    EXPECT_EQ(rig.flow().coverage.state(), Coverage::whole);
}

// ---- Precedence ----

TEST(Precedence, ABlockOutranksABypassWhoeverAsks) {
    Rig rig(ips + bypass_server);
    rig.open(plain);
    rig.command(Action::block, "port 80");
    EXPECT_EQ(rig.send(plain, true), blocked);

    Rig other;
    other.open(plain);
    other.send(plain, true, "attack", drops_flow);
    other.command(Action::bypass, "port 80");
    other.reload(ips + bypass_server);
    EXPECT_EQ(other.send(plain, true), blocked);
}

TEST(Precedence, ATimedOrderSilencesTheRules) {
    Rig rig(ips + "[[rule]]\naction = 'block'\nfilter = 'port 80'");
    rig.command(Action::bypass, "host 10.0.0.1", true);
    rig.open(plain);
    EXPECT_EQ(rig.send(plain, true), bypassed);
    rig.expire_orders();
    EXPECT_EQ(rig.send(plain, true), blocked);
}

TEST(Precedence, ATimedReleaseSilencesEveryone) {
    Rig rig;
    rig.open(plain);
    rig.send(plain, true, "attack", drops_flow);
    rig.command(Action::release, "port 80", true);
    rig.reload(ips + "[[rule]]\naction = 'block'\nfilter = 'port 80'");
    EXPECT_EQ(rig.send(plain, true), bypassed);
}

TEST(Precedence, APlainReleaseSilencesNobody) {
    Rig rig(ips + "existing_connections = 'drop'\n");
    rig.open(plain);
    rig.send(plain, true, "attack", drops_flow);
    rig.command(Action::release, "port 80");
    EXPECT_EQ(rig.send(plain, true), inspected_pass);
    EXPECT_EQ(rig.last_sent.options.flags & (IDSLB_PICK_UP | IDSLB_OPENS), IDSLB_PICK_UP | IDSLB_OPENS);
    EXPECT_EQ(rig.flow().packets(), 5);
    EXPECT_EQ(rig.send(plain, true, "attack", drops_flow), inspected_drop);
    EXPECT_EQ(rig.last_sent.options.flags & IDSLB_OPENS, 0);

    rig.reload(ips + "[[rule]]\naction = 'block'\nfilter = 'port 80'");
    rig.command(Action::release, "port 80");
    EXPECT_EQ(rig.send(plain, true), blocked);
    rig.reload(ips);
    EXPECT_EQ(rig.send(plain, true), inspected_pass);
}

TEST(Precedence, TheFirstRuleThatMatchesCounts) {
    Rig rig(ips + "[[rule]]\naction = 'inspect'\nfilter = 'port 80'\n" + bypass_server);
    const Conversation other{.server_port = 81};
    rig.open(plain);
    rig.open(other);
    EXPECT_EQ(rig.send(plain, true), inspected_pass);
    EXPECT_EQ(rig.send(other, true), bypassed);
}

// ---- Rules and commands ----

TEST(StateMachine, AnUnnamedRulePutAboveAnotherDoesNotTakeItsFlows) {
    Rig rig(ips + bypass_server);
    rig.open(plain);
    rig.reload(ips + "[[rule]]\naction = 'block'\nserver_names = ['evil.example']\n" + bypass_server);
    EXPECT_EQ(rig.send(plain, true, "backup"), bypassed);
}

TEST(StateMachine, ACommandSeesATunnelsOuterAddresses) {
    const Conversation inner{.vnis = {7, 7}};
    for (const bool timed : {false, true}) {
        Rig rig;
        rig.open(inner);
        rig.command(Action::block, "host 10.0.3.132", timed);
        EXPECT_EQ(rig.send(inner, true), blocked);
    }
}

TEST(StateMachine, ACommandBypassesNothingInAnUntrustedTunnel) {
    const Conversation inner{.vnis = {7, 7}};
    for (const bool is_trusted : {false, true}) {
        Rig rig(ips + (is_trusted ? trusting : ""));
        rig.open(inner);
        rig.command(Action::bypass, "host 10.0.0.2");
        EXPECT_EQ(rig.send(inner, true), is_trusted ? bypassed : inspected_pass);
    }
}

TEST(StateMachine, ATimedReleaseEnds) {
    Rig rig;
    rig.open(plain);
    rig.command(Action::release, "port 80", true);
    rig.expire_orders();
    EXPECT_EQ(rig.send(plain, true, "attack", drops_flow), inspected_drop);
    EXPECT_EQ(rig.send(plain, true), blocked);
}

TEST(StateMachine, ATimedBlockLiftsOnAFlowOfFragments) {
    using namespace frames;
    const Data first = frame(fragment(ip(4, 1, 2, 17, udp(5, 6, Data(64))), 1, 0, 32));
    Rig rig;
    const auto send = [&] {
        ParsedPacket parsed = parse(first, rig.policy.parser);
        const PacketEvent event{parsed, first};
        return rig.on_packet(event, rig.machine.locate(event, rig.machine.table().hash_of(parsed.key)));
    };
    send();
    rig.command(Action::block, "host 10.0.0.1", true);
    EXPECT_EQ(send().disposition.outcome(), blocked);
    rig.expire_orders();
    EXPECT_EQ(send().kind, Effects::in_flight);
}

// ---- A tunnel for each direction ----

TEST(TwoTunnels, ABlockHoldsBothWaysAndLasts) {
    Rig rig;
    rig.open(two_tunnels);
    rig.send(two_tunnels, true, "attack", drops_flow);
    EXPECT_EQ(rig.send(two_tunnels, false), blocked);
    rig.wait(120);
    EXPECT_EQ(rig.send(two_tunnels, false), blocked);
    EXPECT_EQ(rig.send(two_tunnels, true), blocked);
}

TEST(TwoTunnels, ARuleThatMatchesOneBlocksBothUntilItGoes) {
    const Conversation connection{.vnis = {7, 8}, .tunnel_sources = {901, 666}};
    for (const auto& [filter, from_client] :
         {std::pair("host 10.0.3.133", true), {"host 10.0.2.154", false}}) {
        for (const bool timed : {false, true}) {
            Rig rig;
            rig.open(connection);
            timed ? rig.command(Action::block, filter, true)
                  : rig.reload(ips + "[[rule]]\naction = 'block'\nfilter = '" + filter + "'");
            for (const bool sender : {from_client, !from_client, from_client, !from_client})
                EXPECT_EQ(rig.send(connection, sender), blocked) << filter << timed;
            timed ? rig.expire_orders() : rig.reload(ips);
            EXPECT_NE(rig.send(connection, !from_client), blocked) << filter << timed;
        }
    }
}

TEST(TwoTunnels, SuricatasBypassTakesBothWaysAndTheTotalsAreOne) {
    Rig rig;
    rig.open(two_tunnels);
    rig.send(two_tunnels, true, "hello", bypasses_flow);
    EXPECT_EQ(rig.send(two_tunnels, false), bypassed);
    EXPECT_EQ(rig.send(two_tunnels, true), bypassed);
    const idslb_flow_counters totals = totals_of(rig.flow(), rig.machine.table().extra(rig.last));
    EXPECT_EQ(totals.packets[0] + totals.packets[1], 6);
}

TEST(TwoTunnels, AnUntrustedOneEarnsNoBypass) {
    Rig rig(ips + trusting + bypass_server);
    const Conversation half_trusted{.vnis = {7, 8}, .tunnel_sources = {901, 666}};
    rig.open(half_trusted);
    EXPECT_EQ(rig.send(half_trusted, false), inspected_pass);
}

// ---- Workers that fail ----

TEST(StateMachine, ObeysABlockThatComesAfterAFreeze) {
    Rig rig;
    rig.open(plain);
    rig.take(plain.frame(true, tcp::ack, "attack"), true);
    const DispatchedPacket packet = rig.in_flight.front().packet();
    EXPECT_EQ(rig.machine.on_no_verdict(packet, true).outcome(), missed);
    rig.machine.on_late_verdict(packet, drops_flow);
    EXPECT_EQ(rig.send(plain, false), blocked);
}

TEST(StateMachine, AConnectionThatOutlivesItsWorkerFollowsThePolicy) {
    for (const auto& [policy, outcome] : {std::pair("pass", missed),
                                          {"drop", missed_drop},
                                          {"reset", missed_drop},
                                          {"inspect", inspected_pass}}) {
        Rig rig(ips + "existing_connections = '" + policy + "'");
        rig.open(plain);
        rig.replace_workers();
        const Effects effects = rig.take(plain.frame(true, tcp::ack), true);
        EXPECT_EQ(effects.disposition.outcome(), outcome) << policy;
        EXPECT_EQ(effects.kind == Effects::reset_orphan, policy == std::string("reset"));
        EXPECT_EQ((rig.last_sent.options.flags & IDSLB_PICK_UP) != 0, outcome == inspected_pass);
    }
}

TEST(StateMachine, AnIdsPicksUpAnOlderConnectionUnlessToldNotTo) {
    for (const std::string mode : {"ids", "inline-ids"}) {
        for (const auto& [setting, at_first, later] : {std::tuple("", true, true),
                                                       {"existing_connections = 'pass'", false, false},
                                                       {"existing_connections = 'drop'", true, true},
                                                       {"adopt_window = '60s'", true, false}}) {
            Rig rig("mode = '" + mode + "'\n[failure]\n" + setting);
            rig.policy.adopt_until = rig.now + 60 * second;
            const auto is_picked_up = [&rig](const Conversation& connection) {
                EXPECT_EQ(rig.send(connection, false), inspected_pass);
                return (rig.last_sent.options.flags & IDSLB_PICK_UP) != 0;
            };
            EXPECT_EQ(is_picked_up(plain), at_first) << mode << setting;
            rig.policy.adopt_until = rig.now - 1;
            EXPECT_EQ(is_picked_up(plain), at_first) << "a tap may show one end only";
            EXPECT_EQ(is_picked_up({.client_port = 40001}), later) << mode << setting;
        }
    }
}

TEST(StateMachine, ANewConnectionOnOldPortsIsPickedUpIfItsWorkerMissedTheSyn) {
    for (const bool is_replaced : {false, true}) {
        Rig rig;
        rig.open(plain);
        const Conversation next{.server_start = 9000};
        if (!is_replaced) rig.refusal = Cause::worker_down;
        rig.send(next.frame(true, tcp::syn), true);
        rig.refusal.reset();
        if (is_replaced) rig.replace_workers();
        EXPECT_EQ(rig.send(next.frame(false, tcp::syn | tcp::ack), false).outcome(), inspected_pass);
        EXPECT_NE(rig.last_sent.options.flags & IDSLB_PICK_UP, 0) << is_replaced;
    }
}

TEST(StateMachine, SuricatasBlockEndsAtItsTimeoutAndAnOperatorsDoesNot) {
    for (const bool by_operator : {false, true}) {
        Rig rig;
        rig.policy.worker_timeouts.tcp_established = 600;
        rig.open(plain);
        rig.send(plain, true, "attack", drops_flow);
        if (by_operator) rig.command(Action::block, "port 80");
        rig.wait(599);
        EXPECT_EQ(rig.send(plain, true), blocked);
        rig.wait(600);
        EXPECT_EQ(rig.send(plain, true), by_operator ? blocked : inspected_pass);
    }
}

TEST(ChangeOfMode, AConnectionThatOpensOnAWorkerOfTheOldModeIsPickedUp) {
    Rig rig(ips + "existing_connections = 'drop'");
    for (SlotView& slot : rig.slots) slot.is_ips = false;
    rig.open(plain);
    rig.replace_workers();
    EXPECT_EQ(rig.send(plain, true), inspected_pass);
    rig.replace_workers();
    EXPECT_EQ(rig.send(plain, true), missed_drop);
}

TEST(ChangeOfMode, AWorkerOfTheOldModeReadsAConnectionWhoseStartWasMissed) {
    for (const bool is_ips : {false, true}) {
        Rig rig(ips + "existing_connections = 'drop'");
        for (SlotView& slot : rig.slots) slot.is_ips = is_ips;
        rig.send(plain, true, "data");
        EXPECT_EQ((rig.last_sent.options.flags & IDSLB_PICK_UP) != 0, !is_ips);
    }
}

TEST(ChangeOfMode, OutsideIpsABlockedFlowIsInspectedAndACommandsBlockReturnsWithIps) {
    for (const bool by_command : {false, true}) {
        Rig rig;
        rig.open(plain);
        rig.send(plain, true, "attack", drops_flow);
        if (by_command) rig.command(Action::block, "port 80");
        for (const Mode mode : {Mode::inline_ids, Mode::ips}) {
            rig.policy.mode = mode;
            rig.machine.set_policy(rig.policy);
            rig.reload(ips);
            EXPECT_EQ(rig.send(plain, true), by_command && mode == Mode::ips ? blocked : inspected_pass);
        }
    }
}

TEST(ChangeOfMode, OutsideIpsABlockRuleLeavesItsFlowsInspectedAndCountsThem) {
    const std::string rules = "[[rule]]\naction = 'block'\nfilter = 'port 80'\n[[rule]]\naction = 'bypass'\n";
    Rig rig("mode = 'inline-ids'\n" + rules);
    rig.open(plain);
    EXPECT_EQ(rig.send(plain, true, "data"), inspected_pass);
    EXPECT_EQ(rig.machine.unenforced_packets(), 4);
    for (const Mode mode : {Mode::ips, Mode::inline_ids}) {
        rig.policy.mode = mode;
        rig.reload((mode == Mode::ips ? ips : "mode = 'inline-ids'\n") + rules);
        rig.machine.set_policy(rig.policy);
        EXPECT_EQ(rig.send(plain, true), mode == Mode::ips ? blocked : inspected_pass);
        EXPECT_EQ(rig.machine.unenforced_packets(), mode == Mode::ips ? 4 : 5);
    }
}

TEST(ChangeOfMode, ABlockByAWorkerOfTheOldModeIsNoBypass) {
    Rig rig("mode = 'inline-ids'");
    rig.open(plain);
    rig.send(plain, true, "attack", drops_flow);
    rig.replace_workers();
    EXPECT_EQ(rig.send(plain, true, "attack"), inspected_pass);
}

TEST(ChangeOfMode, AConnectionThatIpsDidNotAdoptIsPickedUpAtItsNextPacket) {
    Rig rig("mode = 'ips'\n[failure]\nworker_down = 'drop'");
    rig.send(plain, true, "request");
    rig.policy.mode = Mode::inline_ids;
    rig.policy.failure = parse_settings("mode = 'inline-ids'", "sensor.toml").failure;
    rig.machine.set_policy(rig.policy);
    rig.reload(ips);
    rig.take(plain.frame(true, tcp::ack, "request"), true);
    ASSERT_EQ(rig.in_flight.size(), 1);
    EXPECT_NE(rig.in_flight.front().options.flags & IDSLB_PICK_UP, 0);
}

TEST(StateMachine, ACommandsBlockHoldsWhenTheSynIsSentAgain) {
    Rig rig;
    const frames::Data syn = plain.frame(true, tcp::syn);
    rig.send(syn, true);
    rig.command(Action::block, "port 80");
    EXPECT_EQ(rig.send(syn, true).outcome(), blocked);
    EXPECT_EQ(rig.send(plain.frame(false, tcp::syn | tcp::ack), false).outcome(), blocked);
    EXPECT_EQ(rig.send(plain, true, "request"), blocked);
}

TEST(Flow, CountsPacketsPastThirtyTwoBits) {
    Flow flow{};
    flow.count(1, 100, UINT32_MAX);
    flow.count(1, 50);
    flow.count(0, 7, 5ULL << 32);
    EXPECT_EQ(flow.packets(), 6ULL << 32);
    EXPECT_EQ(flow.bytes(), 157);
}

TEST(StateMachine, AConnectionThatHadADropIsNotPickedUp) {
    Rig rig(ips + "existing_connections = 'inspect'");
    rig.open(plain);
    rig.send(plain, true, "attack", drops_packet);
    rig.replace_workers();
    EXPECT_EQ(rig.send(plain, true, "attack"), missed_drop);
}

TEST(StateMachine, AShedConnectionIsPickedUpOnceThereIsRoom) {
    Rig rig(ips + "overload = 'pass'");
    rig.open(plain);
    rig.refusal = Cause::shed;
    rig.slots[0].overloaded = true;
    EXPECT_EQ(rig.send(plain, false, "bulk"), missed);
    rig.refusal.reset();
    EXPECT_EQ(rig.send(plain, false, "bulk"), missed);
    rig.slots[0].overloaded = false;
    EXPECT_EQ(rig.send(plain, true, "attack", drops_packet), inspected_drop);
    EXPECT_EQ(rig.last_sent.options.flags & (IDSLB_PICK_UP | IDSLB_OPENS), IDSLB_PICK_UP | IDSLB_OPENS);
}

TEST(StateMachine, UnderSlowNoPacketPassesAFullWorker) {
    Rig rig(ips + "overload = 'slow'");
    rig.open(plain);
    for (const Cause cause : {Cause::overload, Cause::shed, Cause::slowed, Cause::handoff_full}) {
        rig.refusal = cause;
        EXPECT_EQ(rig.send(plain, false, "bulk"), missed_drop);
    }
    rig.refusal = Cause::shed;
    EXPECT_EQ(rig.send(frames::frame(frames::ip(4, 1, 2, 17, frames::udp(5, 6))), true).outcome(),
              missed_drop);
}

// ---- Old ports, new connections ----

TEST(StateMachine, ALateDuplicateOfTheHandshakeLeavesABypassedConnectionAlone) {
    Rig rig;
    rig.open(plain);
    rig.send(plain, true, "hello", bypasses_flow);
    EXPECT_TRUE(rig.send(plain.frame(true, tcp::syn), true).passes());
    EXPECT_TRUE(rig.send(plain.frame(false, tcp::syn | tcp::ack), false).passes());
    EXPECT_EQ(rig.send(plain, true), bypassed);
}

TEST(StateMachine, ANewConnectionOnBypassedPortsIsInspected) {
    Rig rig;
    rig.open(plain);
    rig.send(plain, true, "hello", bypasses_flow);
    const Conversation next{.server_start = 9000};
    rig.open(next);
    EXPECT_EQ(rig.send(next, true), inspected_pass);
}

TEST(StateMachine, ANewConnectionIsInspectedThoughATapLostItsSyn) {
    Rig rig("mode = 'ids'\n[bypass]\nafter_packets = 1");
    rig.open(plain);
    rig.send(plain, true, "hello");
    ASSERT_EQ(rig.send(plain, false), bypassed);
    rig.send(plain.frame(true, tcp::fin | tcp::ack), true);
    rig.send(plain.frame(false, tcp::fin | tcp::ack), false);
    const Conversation next{.server_start = 9000};
    EXPECT_EQ(rig.send(next.frame(false, tcp::syn | tcp::ack), false).outcome(), inspected_pass);
    EXPECT_NE(rig.last_sent.options.flags & IDSLB_OPENS, 0);
}

TEST(StateMachine, ABypassedConnectionsFragmentIsPickedUp) {
    Rig rig(ips + bypass_server);
    rig.open(plain);
    const frames::Data first =
        frames::frame(frames::fragment(plain.packet(true, tcp::ack, std::string(64, 'x')), 1, 0, 32));
    EXPECT_EQ(rig.send(first, true).outcome(), inspected_pass);
    EXPECT_NE(rig.last_sent.options.flags & IDSLB_PICK_UP, 0);
}

TEST(StateMachine, ADroppedConnectionsFragmentIsLoggedAndNeverPasses) {
    Rig rig;
    rig.open(plain);
    rig.send(plain, true, "attack", drops_flow);
    const frames::Data first =
        frames::frame(frames::fragment(plain.packet(true, tcp::ack, std::string(64, 'x')), 1, 0, 32));
    const auto is_blocked_by_suricata = [](Disposition disposition) {
        return disposition.outcome() == blocked && disposition.cause() == Cause::suricata;
    };
    ASSERT_EQ(rig.take(first, true).kind, Effects::in_flight);
    EXPECT_TRUE(is_blocked_by_suricata(rig.machine.on_no_verdict(rig.last_sent.packet(), true)));
    EXPECT_TRUE(is_blocked_by_suricata(rig.answer()));
    rig.refusal = Cause::worker_down;
    EXPECT_TRUE(is_blocked_by_suricata(rig.send(first, true)));
}

}  // namespace idslb::rig
