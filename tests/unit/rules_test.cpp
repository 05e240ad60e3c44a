#include <gtest/gtest.h>

#include "balance/link_pair.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "config/changes.hpp"
#include "frames.hpp"
#include "rules/list_file.hpp"
#include "rules/simple_filter.hpp"
#include "rules/static_nic_rules.hpp"

namespace idslb::rule_tests {

std::string random_filter(frames::Chance& chance, int depth) {
    if (depth > 0 && chance.below(3) != 0) {
        const std::string text = random_filter(chance, depth - 1) +
                                 (chance.below(2) == 0 ? " and " : " or ") + random_filter(chance, depth - 1);
        return chance.below(2) == 0 ? "(" + text + ")" : text;
    }
    const std::vector<std::string> options{"tcp",
                                           "udp",
                                           "ip",
                                           "port 1",
                                           "tcp dst port 2",
                                           "src port 3",
                                           "host 10.0.0.1",
                                           "src net 10.0.0.2/31",
                                           "dst host 10.0.0.3"};
    return options[chance.below(options.size())];
}

TEST(Filter, ALongListOfAddressesMatchesAsLibpcapDoes) {
    frames::Chance chance;
    std::string text = "net 10.0.0.64/28 or host fd00::1";
    for (int i = 0; i < 20; ++i) text += " or host 10.0.0." + std::to_string(chance.below(256));
    const Filter list({text, "test"});
    const Filter compiled({"(" + text + ")", "test"});
    int matches = 0;
    for (int flow = 0; flow < 500; ++flow) {
        const FlowName name{
            {0x0a000000'0a000000 | uint64_t{chance.below(256)} << 32 | chance.below(256), 6ULL << 32, 0}, {}};
        ASSERT_EQ(list.matches(FilterInput(name)), compiled.matches(FilterInput(name)));
        matches += list.matches(FilterInput(name)) ? 1 : 0;
    }
    EXPECT_GT(matches, 50);
    EXPECT_LT(matches, 250);
}

TEST(FilterIndex, HidesNoRuleThatMatches) {
    frames::Chance chance;
    const std::vector<std::string> others{"net 10.0.0.0/24", "net 10.0.0.0/17", "net 10.0.0.0/8",
                                          "host fd00::2",    "net fd00::/64",   "src net fd00::/33",
                                          "not port 2",      "portrange 2-3"};
    std::vector<Filter> filters;
    const auto index = std::make_unique<FilterIndex>();
    while (filters.size() < 200) {
        const std::string text =
            chance.below(4) == 0 ? others[chance.below(others.size())] : random_filter(chance, 2);
        try {
            filters.emplace_back(ConfigString{text, "test"});
            index->add(static_cast<uint16_t>(filters.size() - 1), text);
        } catch (const InputError&) {  // libpcap refuses one that can never match
            continue;
        }
    }
    size_t left_out = 0;
    for (int round = 0; round < 500; ++round) {
        const auto host = [&chance] { return chance.below(5) << chance.below(20); };
        const frames::Data transport =
            frames::udp(1 + chance.below(5), 1 + chance.below(5), frames::Data(12, 0x50));
        const FlowName flow =
            frames::parse(frames::frame(frames::ip(chance.version(), host(), host(),
                                                   chance.below(2) == 0 ? 6 : 17, transport)))
                .name();
        const RuleBits candidates = index->candidates(flow);
        for (size_t i = 0; i < filters.size(); ++i)
            ASSERT_TRUE(candidates[i] || !filters[i].matches(FilterInput(flow))) << filters[i].text();
        left_out += filters.size() - candidates.count();
    }
    EXPECT_GT(left_out, 500 * 40);
}

// What stands in a NIC must take exactly what the filter takes in software.
TEST(SimpleFilter, AgreesWithLibpcap) {
    frames::Chance chance;
    int compared = 0;
    for (int round = 0; round < 300; ++round) {
        const std::string text = random_filter(chance, 2);
        const auto patterns = patterns_of_filter(text);
        if (!patterns || patterns->empty()) continue;  // libpcap refuses what matches nothing
        const Filter filter({text, "test"});
        for (int flow = 0; flow < 30; ++flow, ++compared) {
            const uint64_t addresses =
                0x0a000000'0a000000 | uint64_t{chance.below(4)} << 32 | chance.below(4);
            const FlowName name{
                {addresses,
                 (chance.below(2) == 0 ? 6ULL : 17ULL) << 32 | (1 + chance.below(3)) << 16 | chance.below(4),
                 0},
                {}};
            const auto takes = [&](const FlowPattern& pattern) {
                return pattern.intersect(FlowPattern::of(name, 0)).has_value();
            };
            ASSERT_EQ(std::ranges::any_of(*patterns, takes), filter.matches(FilterInput(name)))
                << text << ": " << name.endpoint(0) << " " << name.endpoint(1);
        }
    }
    EXPECT_GT(compared, 5000);
}

TEST(SimpleFilter, LeavesAnythingElseToSoftware) {
    for (const char* text :
         {"not tcp", "port 80 or 443", "port 010", "portrange 1-9", "tcp[13] = 2", "vlan 5"})
        EXPECT_FALSE(patterns_of_filter(text)) << text;
}

TEST(Lists, ReadWhatPeopleSave) {
    const std::vector<std::string> names{"a.example", "*.b.example", "c.example", "d.example"};
    EXPECT_EQ(
        parse_name_list(
            "# list\r\n\r\nA.Example.\r\n\"*.b.example\",\n::1 localhost\n0.0.0.0 c.example d.example # ads",
            "f"),
        names);
    EXPECT_EQ(parse_address_list("10.1.2.3/8\n", "f"), std::vector{*Prefix::parse("10.0.0.0/8")});
    EXPECT_THROW(parse_address_list("10.0.0.1 10.0.0.300\n", "f"), InputError);
}

TEST(Lists, ReadMasksAndRanges) {
    for (const char* line :
         {"10.1.2.0 255.255.255.0", "10.1.2.7,255.255.255.0", "10.1.2.0\t0.0.0.255", "10.1.2.0/255.255.255.0",
          "10.1.2.0;255.255.255.0;lab", R"("10.1.2.0";"255.255.255.0")", "10.1.2.0/24 ; 10.9.9.9",
          "10.1.2.0-10.1.2.255", "10.1.2.0 - 10.1.2.255 # lab"})
        EXPECT_EQ(parse_address_list(line, "f"), std::vector{*Prefix::parse("10.1.2.0/24")}) << line;
    EXPECT_EQ(parse_address_list("fd00::-fd00::ff", "f"), std::vector{*Prefix::parse("fd00::/120")});
}

TEST(Lists, ARangeHoldsItsAddressesAndNoOther) {
    frames::Chance chance;
    const auto address = [](unsigned host) { return fmt::format("10.0.{}.{}", host >> 8, host & 255); };
    for (int round = 0; round < 300; ++round) {
        const unsigned first = chance.below(30000), last = first + chance.below(round % 2 == 0 ? 30000 : 9);
        uint64_t next = 0x0a000000 + first;
        for (const Prefix& prefix : parse_address_list(address(first) + "-" + address(last), "f")) {
            ASSERT_EQ(prefix.bits[0] >> 32, next);
            next += 1ULL << (32 - prefix.length);
        }
        ASSERT_EQ(next, 0x0a000000 + last + 1);
    }
}

TEST(Lists, RefuseWhatIsAmbiguousWithItsLine) {
    const auto error_of = [](const std::string& line) -> std::string {
        try {
            parse_address_list("10.0.0.1\n" + line, "f");
        } catch (const InputError& error) {
            return error.what();
        }
        return "none";
    };
    for (const char* line : {"10.0.0.1,10.0.0.9", "223.255.255.0,255.255.255.255", "10.0.0.1;10.0.0.9",
                             "10.0.0.1 10.0.0.9", "10.0.0.0 255.0.255.0", "10.0.0.0 0.0.0.0",
                             "10.0.0.9-10.0.0.1", "10.0.0.1-fd00::1", "10.0.0.1-9", "10.0.0.1 -"})
        EXPECT_TRUE(error_of(line).starts_with("f:2:")) << line << ": " << error_of(line);
    EXPECT_NE(error_of("10.0.0.1\u200b").find("10.0.0.1\\xe2\\x80\\x8b"), std::string::npos);
}

TEST(Text, ShowsWhatATerminalWouldObeyOrHide) {
    EXPECT_EQ(printable("K\u00f6ln \"a\\b\""), "K\u00f6ln \"a\\b\"");
    EXPECT_EQ(printable("\x1b[\u009b\u202e\xff"), "\\x1b[\\x9b\\u202e\\xff");
}

TEST(Reload, KeepsRulesThatWereCheckedAgainstAnotherMode) {
    const Settings running = parse_settings("mode = 'ids'", "f");
    Settings next =
        parse_settings("mode = 'ips'\n[failure]\nworker_down = 'pass'\n[[rule]]\naction = 'block'", "f");
    EXPECT_EQ(keep_fixed_settings(running, next), (std::vector<std::string>{"failure", "rule", "mode"}));
    EXPECT_TRUE(next.rules.empty());
}

TEST(Reload, TakesWhatIsListedAsReloadableAndKeepsTheRest) {
    const Settings running = parse_settings("mode = 'ids'", "f");
    Settings next = parse_settings("mode = 'ids'\nflows = {capacity = 5000, tcp_timeout = '7s'}", "f");
    EXPECT_EQ(keep_fixed_settings(running, next), std::vector<std::string>{"flows.capacity"});
    EXPECT_EQ(next.flows.capacity, running.flows.capacity);
    EXPECT_EQ(next.flows.timeouts.tcp, 7);
}

TEST(Reload, KeepsRulesWhoseLinksHaveMoved) {
    const Settings running =
        parse_settings("mode = 'ids'\nport = [{device = 'a', link = 'x'}, {device = 'b', link = 'y'}]", "f");
    Settings next = parse_settings(
        "name = 'new'\nmode = 'ids'\nport = [{device = 'b', link = 'y'}]\nrule = [{action = 'bypass', links "
        "= ['y']}]",
        "f");
    EXPECT_EQ(keep_fixed_settings(running, next).front(), "rule");
}

TEST(LinkPair, NeverLetsTwoPortsHoldEachOtherDown) {
    LinkPair pair(0);
    EXPECT_EQ(pair.update({false, true}, second), std::nullopt);  // still negotiating
    EXPECT_EQ(pair.update({true, true}, 2 * second), std::nullopt);
    EXPECT_EQ(pair.update({false, true}, 3 * second), 1U);
    EXPECT_EQ(pair.update({false, false}, 60 * second), 1U);
    EXPECT_EQ(pair.update({true, false}, 61 * second), std::nullopt);
    EXPECT_EQ(pair.update({true, false}, 65 * second), std::nullopt);
    EXPECT_EQ(pair.update({true, false}, 72 * second), 0U);  // so that one is really broken
}

}  // namespace idslb::rule_tests
