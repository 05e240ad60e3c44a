#include <gtest/gtest.h>

#include "api/suricata_answers.hpp"
#include "base/json.hpp"
#include "config/suricata_yaml.hpp"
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
