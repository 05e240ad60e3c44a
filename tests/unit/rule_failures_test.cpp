#include <gtest/gtest.h>

#include "api/rule_failures.hpp"

namespace idslb::rule_failure_tests {

const std::string one_loaded = "loaded\t1\n";

std::string failed(const std::string& options) {
    return "failed\ta.rules:7\tdrop ip any any -> any any (" + options + ")\n";
}

TEST(RuleFailures, ARuleIsKnownByItsSidWhateverElseChanges) {
    RuleFailures failures;
    EXPECT_EQ(failures.judge(one_loaded + failed("bad; sid:2; rev:1;")), "");
    EXPECT_EQ(failures.judge(one_loaded + failed(R"(sid : 2; msg:"a\; sid:9"; worse; rev:2;)")), "");
    EXPECT_EQ(failures.judge(one_loaded + failed("bad; sid:22;")), "sid 22 at a.rules:7");
    EXPECT_EQ(failures.judge(one_loaded + failed("cut sho")), "a.rules:7");
}

TEST(RuleFailures, ARuleThatWasLeftOutForAWhileHasStillAlwaysFailed) {
    RuleFailures failures;
    EXPECT_EQ(failures.judge("unread_files\t1\n"), "");
    EXPECT_EQ(failures.judge(one_loaded + failed("sid:2;")), "");
    EXPECT_EQ(failures.judge(one_loaded), "");
    EXPECT_EQ(failures.judge(one_loaded + failed("sid:2;")), "");
    EXPECT_EQ(failures.judge(one_loaded + "loaded\t2\n"), "");
    EXPECT_EQ(failures.judge(one_loaded + failed("sid:2;")), "sid 2 at a.rules:7");
}

TEST(RuleFailures, ADuplicateThatAlwaysFailedStaysKnown) {
    RuleFailures failures;
    for (int load = 0; load < 2; ++load) EXPECT_EQ(failures.judge(one_loaded + failed("sid:1;")), "");
}

TEST(RuleFailures, ThoseThatSuricataDoesNotListAreCounted) {
    RuleFailures failures;
    EXPECT_EQ(failures.judge(one_loaded + "unlisted\t5\n"), "");
    EXPECT_EQ(failures.judge(one_loaded + "unlisted\t4\n"), "");
    EXPECT_EQ(failures.judge(one_loaded + "unlisted\t7\n"), "2 rules");
    EXPECT_EQ(failures.judge(one_loaded + failed("sid:2;") + "unlisted\t6\n"), "sid 2 at a.rules:7, 1 more");
}

}  // namespace idslb::rule_failure_tests
