#include <gtest/gtest.h>

#include <random>

#include "base/checked_lines.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "flow/stored/verdict_book.hpp"
#include "flow/stored/verdict_file.hpp"
#include "flow_rig.hpp"

namespace idslb::stored_verdicts_test {
namespace {

using rig::Conversation;
using rig::drops_flow;
using rig::drops_packet;
using rig::Rig;

// One run of the appliance, from the text of its verdict file. Each has another secret for its keys.
struct Life {
    explicit Life(std::string found = format_verdicts({}, true), const std::string& config = Rig::ips,
                  size_t quota = Rig::capacity)
        : rig(config),
          feed(Rig::capacity, quota),
          file(std::move(found)),
          book(std::make_shared<EarlierVerdicts>(parse_verdicts(file).verdicts, FlowTimeouts(), rig.now, 1),
               2) {
        rig.policy.parser = Parser({}, file.size(), true);
        rig.policy.earlier = book.earlier();
        rig.policy.adopt_until = rig.now + 60 * second;
        rig.machine.store_verdicts_in(&feed);
        book.follow(rig.policy.rules);
    }

    // Returns the file, as the control thread would have it by now.
    std::string collect() {
        std::vector<VerdictFeed::Item> items;
        feed.take(items);
        for (const VerdictFeed::Item& item : items) book.take(item);
        return file += format_verdicts(book.take_changes().verdicts, false);
    }
    size_t stored() { return parse_verdicts(collect()).verdicts.size(); }
    void attack(const Conversation& connection, idslb_verdict verdict = drops_flow) {
        rig.open(connection);
        rig.send(connection, true, "attack", verdict);
    }

    Rig rig;
    VerdictFeed feed;
    std::string file;
    VerdictBook book;
};

std::string file_after(idslb_verdict verdict, const Conversation& connection = {}) {
    Life life;
    life.attack(connection, verdict);
    return life.collect();
}

StoredVerdict random_verdict(std::mt19937_64& random) {
    const auto coin = [&random] { return random() % 2 == 0; };
    FlowName name{{random() >> 1 | 1ULL << 31, random() >> 24, random() >> (28 + 12 * (random() % 3))},
                  {{{random() >> 1, random()}, {random() | 1ULL << 63, random()}}}};
    if (coin()) name.key.service |= FlowKey::ipv6_bit;
    if (coin()) name.key.service |= 2ULL << FlowKey::depth_shift;
    StoredVerdict verdict{.name = lasting_name(name),
                          .rule = coin() ? static_cast<uint32_t>(random()) : 0,
                          .had_drop = coin(),
                          .blocked_by_worker = coin(),
                          .is_established = coin(),
                          .client = static_cast<uint8_t>(coin())};
    verdict.blocked_by_command = verdict.is_empty() || coin();
    verdict.is_for_any_vlan = coin();
    if (verdict.had_drop && coin()) verdict.sid = static_cast<uint32_t>(random());
    return verdict;
}

TEST(StoredVerdicts, ABlockOrADropOutlastsRestartsAlsoInATunnel) {
    for (const Conversation connection : {Conversation{}, Conversation{.vnis = {5, 5}}}) {
        for (const idslb_verdict verdict : {drops_flow, drops_packet}) {
            Life idle(file_after(verdict, connection));
            Life life(idle.collect());
            EXPECT_EQ(life.rig.send(connection, false), Outcome::blocked);
            EXPECT_EQ(life.rig.send(connection, true, "attack"), Outcome::blocked);
            EXPECT_EQ(life.rig.send({.client_port = 40001}, true, "data"), Outcome::inspected_pass);
            EXPECT_EQ(life.stored(), 1);
        }
    }
}

TEST(StoredVerdicts, ASynLiftsNoneButANewConnectionInheritsNothing) {
    Life life(file_after(drops_flow));
    const Conversation connection;
    life.rig.send(connection.frame(true, tcp::syn), true);
    life.rig.send(connection.frame(false, tcp::syn | tcp::ack), true);
    EXPECT_EQ(life.rig.send(connection, true, "attack"), Outcome::blocked);
    life.rig.open(connection);
    EXPECT_EQ(life.rig.send(connection, true, "data"), Outcome::inspected_pass);
    EXPECT_EQ(life.stored(), 0);
    EXPECT_TRUE(life.book.stopped().empty());
}

TEST(StoredVerdicts, AReleaseOrAnAllowanceTakesOneBackBeforeOrAfterItsFirstPacket) {
    const Filter filter({"port 80", "test"});
    for (const bool is_seen : {false, true}) {
        for (const bool by_allowance : {false, true}) {
            Life life(file_after(drops_flow));
            if (is_seen) life.rig.send(Conversation{}, true);
            life.collect();
            EXPECT_EQ(life.book.allow({2, filter}) + life.book.release(Filter({"port 81", "test"})), 0);
            EXPECT_EQ(by_allowance ? life.book.allow({1, filter}) : life.book.release(filter),
                      is_seen ? 0 : 1);
            by_allowance ? void(life.rig.allow(1, "port 80")) : life.rig.command(Action::release, "port 80");
            EXPECT_EQ(life.stored(), 0);
            life.rig.wait(100);
            EXPECT_EQ(life.rig.send({}, true, "data"), Outcome::inspected_pass);
            EXPECT_NE(life.rig.last_sent.options.flags & IDSLB_PICK_UP, 0);
        }
    }
}

TEST(StoredVerdicts, ATimedReleaseOnlySuspendsOne) {
    Life life(file_after(drops_flow));
    life.rig.command(Action::release, "port 80", true);
    life.book.follow(life.rig.policy.rules);
    EXPECT_TRUE(life.book.stopped().empty());
    EXPECT_EQ(life.rig.send({}, true, "data"), Outcome::bypassed);
    EXPECT_EQ(life.stored(), 1);
    life.rig.expire_orders();
    life.book.follow(life.rig.policy.rules);
    EXPECT_EQ(life.book.stopped().size(), 1);
    EXPECT_EQ(life.rig.send({}, true, "data"), Outcome::blocked);
}

TEST(StoredVerdicts, ARuleOnContentKeepsItsBlockWhileTheRuleStands) {
    const std::string rule = "[[rule]]\nname = 'bad'\naction = 'block'\npayload = ['attack']\n";
    Life first(format_verdicts({}, true), Rig::ips + rule);
    first.attack({}, {});
    Life with_rule(first.collect(), Rig::ips + rule);
    EXPECT_EQ(with_rule.book.stopped().size(), 1);
    EXPECT_EQ(with_rule.rig.send({}, true, "data"), Outcome::blocked);
    Life without(first.collect());
    EXPECT_TRUE(without.book.stopped().empty());
    EXPECT_EQ(without.rig.send({}, true, "data"), Outcome::inspected_pass);
}

TEST(StoredVerdicts, OneEndsWithItsFlowOrWhenNoPacketClaimsIt) {
    Life running;
    running.attack({});
    Life restarted(running.collect());
    for (Life* life : {&running, &restarted}) {
        life->rig.wait(3599);
        life->book.expire(life->rig.now);
        EXPECT_EQ(life->stored(), 1);
        life->rig.wait(2);
        life->book.expire(life->rig.now);
        EXPECT_EQ(life->stored(), 0);
    }
}

TEST(StoredVerdicts, OutsideIpsNoneHolds) {
    Life life(file_after(drops_flow), "mode = 'inline-ids'\n");
    EXPECT_EQ(life.rig.send({}, true, "data"), Outcome::inspected_pass);
}

TEST(StoredVerdicts, ForgedPacketsLeaveRoomForConnectionsAndNoEndIsLost) {
    Life life(format_verdicts({}, true), Rig::ips, 4);
    for (size_t port = 100; port < 105; ++port)
        life.rig.send(Conversation{.client_port = port}.frame(true, tcp::syn), true, drops_flow);
    EXPECT_EQ(life.stored(), 2);
    for (size_t port = 200; port < 205; ++port) life.attack({.client_port = port});
    EXPECT_GT(life.feed.left_out(), 0);
    life.rig.command(Action::block, "tcp");
    life.rig.command(Action::release, "tcp");
    EXPECT_EQ(life.stored(), 0);
}

TEST(StoredVerdicts, WhateverHappensARestartBlocksJustWhatWasBlockedOrHadADrop) {
    constexpr std::array verdicts{idslb_verdict{}, drops_packet, drops_flow, rig::bypasses_flow};
    for (unsigned seed = 0; seed < 150; ++seed) {
        std::mt19937 random(seed);
        std::array<Conversation, 3> connections{{{40000}, {40001}, {40002}}};
        Life life;
        for (const Conversation& connection : connections) life.rig.open(connection);
        for (int step = 0; step < 20; ++step) {
            Conversation& connection = connections[random() % 3];
            const std::string filter = "port " + std::to_string(connection.client_port);
            switch (random() % 9) {
                case 0: life.rig.command(Action::block, filter); break;
                case 1: life.rig.command(Action::release, filter); break;
                case 2: life.rig.replace_workers(); break;
                case 3:
                    connection.server_start += 1000;
                    life.rig.open(connection);
                    break;
                default: life.rig.send(connection, random() % 2 == 0, "data", verdicts[random() % 4]);
            }
        }
        Life next(life.collect());
        for (const Conversation& connection : connections) {
            const bool is_blocked = life.rig.send(connection, true) == Outcome::blocked;
            const bool is_held = is_blocked || life.rig.machine.table().extra(life.rig.last).had_drop;
            EXPECT_EQ(next.rig.send(connection, true) == Outcome::blocked, is_held) << "seed " << seed;
        }
    }
}

TEST(VerdictFile, Format1OpensWhole) {
    const std::string text = read_text_file(IDSLB_TEST_DATA "/verdicts-1/default.verdicts", 4096);
    const StoredVerdicts stored = parse_verdicts(text);
    EXPECT_TRUE(stored.can_append);
    ASSERT_EQ(stored.verdicts.size(), 4);
    for (const StoredVerdict& verdict : stored.verdicts)
        EXPECT_NE(text.find(format_verdicts({&verdict, 1}, false)), std::string::npos);

    Life life(text,
              Rig::ips + std::string("[[rule]]\nname = 'ads'\naction = 'block'\nserver_names = ['a.test']"));
    EXPECT_EQ(life.rig.send(Conversation{40000, 80}, true), Outcome::blocked);
    EXPECT_EQ(life.rig.send(Conversation{40001, 80}, true), Outcome::inspected_pass);
    EXPECT_EQ(life.rig.send(Conversation{40003, 443}, true), Outcome::blocked);
}

TEST(VerdictFile, WhatIsWrittenIsReadAndDamageCostsOnlyItsLines) {
    for (unsigned seed = 0; seed < 100; ++seed) {
        std::mt19937_64 random(seed);
        std::vector<StoredVerdict> verdicts(8);
        std::ranges::generate(verdicts, [&random] { return random_verdict(random); });
        std::string text = format_verdicts(verdicts, true);
        EXPECT_TRUE(std::ranges::is_permutation(parse_verdicts(text).verdicts, verdicts)) << "seed " << seed;

        const std::string cut = text.substr(0, random() % text.size());
        EXPECT_EQ(parse_verdicts(cut).verdicts.size(), std::max(std::ranges::count(cut, '\n'), 1L) - 1);
        text[random() % text.size()] ^= static_cast<char>(1 + random() % 255);
        const StoredVerdicts damaged = parse_verdicts(text);
        EXPECT_FALSE(damaged.can_append);
        EXPECT_GE(damaged.verdicts.size(), 6);
        for (const StoredVerdict& verdict : damaged.verdicts)
            EXPECT_EQ(std::ranges::count(verdicts, verdict), 1);
    }
}

TEST(VerdictFile, ALaterFormatAndBadFieldsAreNamed) {
    EXPECT_TRUE(
        parse_verdicts(checked_line_of({{"format", 2}})).damage.starts_with("it is of a later format"));
    const Json good =
        Json::parse(R"({"protocol":6,"client":["10.0.0.1",1],"server":["10.0.0.2",2],"for":["drop"]})");
    for (const char* change :
         {R"({"protocol":256})", R"({"client":["::1",1]})", R"({"client":["10.0.0.0/8",1]})",
          R"({"server":["10.0.0.2",-1]})", R"({"vlans":[1,2,3,4]})", R"({"for":["rule"]})",
          R"({"for":"drop"})", R"({"tunnel":true,"vlans":[1]})"}) {
        Json record = good;
        record.update(Json::parse(change));
        const StoredVerdicts stored =
            parse_verdicts(format_verdicts({}, true) + checked_line_of(record) + checked_line_of(good));
        EXPECT_EQ(stored.damage, "line 2 is damaged") << change;
        EXPECT_EQ(stored.verdicts.size(), 1);
    }
}

TEST(VerdictFeed, CountsAFlowThatFoundNoRoomUntilItEnds) {
    VerdictFeed feed(8, 1);
    const StoredVerdict dropped{.had_drop = true, .is_established = true};
    for (const FlowId id : {0, 1, 1}) feed.tell(id, dropped);
    feed.tell(0, {});
    EXPECT_EQ(feed.unstored(), 1);
    ASSERT_TRUE(feed.has(1));
    feed.tell(1, {});
    EXPECT_EQ(feed.unstored(), 0);
    EXPECT_FALSE(feed.has(1));
}

}  // namespace
}  // namespace idslb::stored_verdicts_test
