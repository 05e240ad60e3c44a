#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "api/lane_facts.hpp"
#include "base/text.hpp"

namespace idslb::lane_facts_tests {

using Names = std::vector<std::string>;

TEST(LaneFacts, EachOutputIsNamedOnceAndUnknownLinesAreLeftOut) {
    const LaneFacts facts = LaneFacts::read(
        "unreviewed_release\t8.0.10\nper_packet_output\tpcap-log\nof_a_later_plugin\tx\nbarring_output\n"
        "per_packet_output\ttcp-data\nper_packet_output\tpcap-log\nbarring_output\tlua\n");
    EXPECT_EQ(facts.unreviewed_release, "8.0.10");
    EXPECT_EQ(facts.per_packet_outputs, (Names{"pcap-log", "tcp-data"}));
    EXPECT_EQ(facts.barring_outputs, Names{"lua"});
}

TEST(LaneFacts, AnyTextGivesFewNamesThatAreFitToPrint) {
    std::mt19937 random(1);
    std::string text;
    for (int line = 0; line < 1000; ++line) {
        text += random() % 2 == 0 ? "barring_output\t" : "unreviewed_release\t";
        for (auto length = random() % 8; length != 0; --length) text += static_cast<char>(random());
        text += '\n';
    }
    const LaneFacts facts = LaneFacts::read(text);
    EXPECT_EQ(facts.barring_outputs.size(), 32);
    const std::string all = join(facts.barring_outputs, "") + facts.unreviewed_release;
    EXPECT_EQ(std::ranges::count_if(all, [](unsigned char letter) { return letter < ' '; }), 0);
}

}  // namespace idslb::lane_facts_tests
