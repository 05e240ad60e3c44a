#include <gtest/gtest.h>

#include <random>
#include "api/suricata_answers.hpp"

#include "api/tenant_book.hpp"
#include "base/json.hpp"
#include "config/suricata_options.hpp"
#include "config/suricata_table.hpp"
#include "flow/flow_news.hpp"

namespace idslb::site_tests {

TEST(SuricataAnswers, CountsAreAddedAndAnyFailureShows) {
    const auto counters = [](int packets, int uptime) {
        return suricata_answer(
            true, {{"uptime", uptime}, {"decoder", {{"pkts", packets}, {"max_pkt_size", packets}}}});
    };
    EXPECT_EQ(merge_answers("dump-counters", {counters(3, 9), counters(4, 7)}),
              suricata_answer(true, {{"uptime", 9}, {"decoder", {{"pkts", 7}, {"max_pkt_size", 4}}}}));
    const Json done = suricata_answer(true, "done");
    const Json refused = suricata_answer(false, "no");
    EXPECT_EQ(merge_answers("memcap-set", {done, refused}), refused);
    EXPECT_EQ(merge_answers("get-flow-stats-by-id", {refused, done}), done);
    EXPECT_EQ(merge_answers("dataset-add", {refused, refused}), refused);
    EXPECT_EQ(merge_answers("uptime", {})["return"], "NOK");
}

TEST(SuricataAnswers, OnlyRealMaximaAndAveragesAreNotAdded) {
    const auto counters = [](int count, int most) {
        return suricata_answer(true, {{"max_frags_reached", count},
                                      {"max_trackers_reached", count},
                                      {"opt_wscale_over_max", count},
                                      {"open_files_max_hit", count},
                                      {"queue_max", most},
                                      {"queue_avg", most},
                                      {"match_list", most}});
    };
    EXPECT_EQ(merge_answers("dump-counters", {counters(3, 9), counters(4, 7)}), counters(7, 9));
}

TEST(SuricataAnswers, AHostbitIsListedOnceWithItsLongestTime) {
    const auto bits = [](int expire) {
        return suricata_answer(
            true, {{"count", 1}, {"hostbits", Json::array({{{"name", "a"}, {"expire", expire}}})}});
    };
    const Json unknown = suricata_answer(false, "host not found");
    EXPECT_EQ(merge_answers("list-hostbit", {unknown, bits(5), bits(9), bits(7)}), bits(9));
    EXPECT_EQ(merge_answers("list-hostbit", {unknown, unknown}), unknown);
}

TEST(TenantBook, KeepsOnlyTheLastChangeToEachTenantAndMapping) {
    TenantBook book;
    for (const char* line :
         {"register-tenant 1 a.yaml", "reload-tenant 1 b.yaml", "reload-tenant 1", "register-tenant 2 c.yaml",
          "unregister-tenant 2", "register-tenant-handler 1 pcap", "unregister-tenant-handler 1 vlan 7",
          "register-tenant-handler  1 vlan 7"})
        book.note(TenantBook::request_of(line));
    EXPECT_EQ(book.as_options(), (std::vector<std::string>{"--set", "idslb-tenants.change-0=add 1 b.yaml",
                                                           "--set", "idslb-tenants.change-1=remove 2",
                                                           "--set", "idslb-tenants.change-2=map 1 7"}));
    EXPECT_TRUE(TenantBook::request_of("reload-tenants").is_null());
}

TEST(SuricataOptions, AreReadAsGetoptReadsThem) {
    EXPECT_EQ(
        read_options({"-vSa.rules", "--reject=eth0", "not", "--set", "-D", "--pcap", "--pc", "--", "-D"}),
        (std::vector<GivenOption>{{"-v", ""},
                                  {"-S", "a.rules"},
                                  {"--reject-dev", "eth0"},
                                  {"--set", "-D"},
                                  {"--pcap", ""},
                                  {"--pc", ""}}));
}

TEST(SuricataOptions, AnySpellingOfAnyOptionsReadsBack) {
    std::mt19937 random(26);
    for (unsigned round = 0; round < 200; ++round) {
        std::vector<std::string> words;
        std::vector<GivenOption> expected;
        for (const SuricataSetting& row : suricata_table()) {
            if (row.place != Place::option || random() % 4 != 0) continue;
            const std::string name(row.name);
            const std::string value = row.takes_value ? "-" + std::to_string(random()) + "=x" : "";
            expected.push_back({name, value});
            words.push_back(name);
            if (!row.takes_value) continue;
            if (random() % 2 == 0) words.emplace_back();
            words.back() += (words.back().starts_with("--") ? "=" : "") + value;
        }
        EXPECT_EQ(read_options(words), expected);
    }
}

TEST(SuricataYaml, KnowsWhichStateIsSplit) {
    for (const char* line : {"alert ip any any -> any any (threshold:type limit, track by_src, count 1;)",
                             "alert ip any any -> any any (xbits:set,a,track ip_dst;)", "x (hostbits:set,a;)",
                             "rate_filter gen_id 1, sig_id 2, track by_rule"})
        EXPECT_TRUE(keeps_state_across_flows(line, BalanceKey::address_pair)) << line;
    for (const char* line :
         {"# x (hostbits:set,a;)", "suppress gen_id 1, sig_id 2, track by_src, ip 10.0.0.1",
          "x (threshold:type limit, track by_flow;)", "x (flowbits:set,a;)"})
        EXPECT_FALSE(keeps_state_across_flows(line, BalanceKey::five_tuple)) << line;
    EXPECT_FALSE(keeps_state_across_flows("x (xbits:set,a,track ip_pair;)", BalanceKey::address_pair));
    EXPECT_TRUE(keeps_state_across_flows("x (xbits:set,a,track ip_pair;)", BalanceKey::five_tuple));
}

TEST(FlowNews, AFloodOfOneKindIsCountedAndHidesNoOther) {
    FlowNews news(1);
    for (int i = 0; i < 5000; ++i) news.add({second, {}, FlowNews::Kind::bypassed, 0});
    news.add({second, {}, FlowNews::Kind::blocked, 0});
    FlowNews::Batch batch;
    news.exchange(batch);
    EXPECT_EQ(batch.items.size(), FlowNews::burst + 1);
    EXPECT_EQ(batch.left_out, 5000 - FlowNews::burst);
    EXPECT_EQ(batch.items.back().kind, FlowNews::Kind::blocked);
}

}  // namespace idslb::site_tests
