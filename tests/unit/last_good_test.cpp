#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "api/commands.hpp"
#include "api/read_only.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "config/config_file.hpp"
#include "config/suricata_yaml.hpp"
#include "frames.hpp"
#include "rules/own_networks.hpp"
#include "rules/rule_set.hpp"

namespace idslb::last_good_tests {

using OnError = ListReader::OnError;

class LastGoodFiles : public testing::Test {
protected:
    LastGoodFiles() { EXPECT_NE(mkdtemp(folder.data()), nullptr); }
    ~LastGoodFiles() override { std::filesystem::remove_all(folder); }

    std::string write(const std::string& name, const std::string& text) const {
        std::string path = std::filesystem::path(folder) / name;
        std::ofstream(path) << text;
        return path;
    }
    Settings with_rules(const std::string& rules) const {
        return parse_settings(
            "mode = 'ips'\nstate_dir = 'state'\nfailure.worker_down = 'pass'\nrule = [" + rules + "]",
            folder + "/sensor.toml");
    }
    static void put_into_force(const Settings& settings, OnError on_error = OnError::refuse) {
        ListReader lists(settings, on_error);
        RuleSet::check(settings, lists);
        lists.keep_copies();
        lists.remove_other_copies();
    }
    LastGood copies() const { return LastGood(folder + "/copies"); }

    std::string folder = testing::TempDir() + "last-good-XXXXXX";
};

TEST_F(LastGoodFiles, TheSampleOfFormatOneOpensAndIsWhatIsWritten) {
    const LastGood sample(IDSLB_TEST_DATA "/last-good-1");
    const std::string config = "/etc/dpdk-ids-lb/sensor.toml", list = "/etc/dpdk-ids-lb/feed.txt";
    EXPECT_EQ(parse_settings(sample.find(config).value_or(""), config).name, "sample");
    EXPECT_EQ(sample.find("/etc/./dpdk-ids-lb//feed.txt"), "# a list\n192.0.2.0/24\n");
    EXPECT_EQ(sample.find("/srv/feed.txt"), std::nullopt);
    copies().keep(list, sample.find(list).value_or(""));
    EXPECT_EQ(read_lines(copies().file_of(list)), read_lines(sample.file_of(list)));
}

TEST_F(LastGoodFiles, ADamagedCopyOrALaterFormatIsNoCopy) {
    const std::string text = "192.0.2.1\n192.0.2.200\n";
    copies().keep("/list", text);
    const std::string stored = read_text_file(copies().file_of("/list"), 1000);
    frames::Chance chance;
    for (int round = 0; round < 40; ++round) {
        const frames::Data damaged = chance.damaged({stored.begin(), stored.end()});
        write(copies().file_of("/list"), {damaged.begin(), damaged.end()});
        ASSERT_EQ(copies().find("/list").value_or(text), text);
    }
    for (const std::string& other :
         {stored.substr(0, stored.size() - 2), "{\"format\":2" + stored.substr(11)}) {
        write(copies().file_of("/list"), other);
        EXPECT_EQ(copies().find("/list"), std::nullopt);
    }
    copies().keep("/list", text);
    EXPECT_EQ(copies().find("/list"), text);
}

TEST_F(LastGoodFiles, ABrokenConfigFallsBackAndNamesItsLine) {
    const std::string path = write("sensor.toml", "mode = 'ids'\nnmae = 'x'");
    EXPECT_THROW(ConfigFile::read_or_fall_back(path, copies()), InputError);
    copies().keep(path, "mode = 'ids'\nname = 'old'\nstate_dir = 'here'");
    const ConfigFile config = ConfigFile::read_or_fall_back(path, copies());
    EXPECT_EQ(config.settings.state_dir, folder + "/here");
    EXPECT_TRUE(config.refusal.starts_with(path + ":2:"));

    write("sensor.toml", "mode = 'ids'\nname = 'new'");
    const auto name_if_refusing = [&](const std::vector<std::string>& names) {
        const auto check = [&names](const Settings& settings) {
            if (std::ranges::count(names, settings.name) != 0) throw InputError("no");
        };
        return ConfigFile::read_or_fall_back(path, copies(), check).settings.name;
    };
    EXPECT_EQ(name_if_refusing({}), "new");
    EXPECT_EQ(name_if_refusing({"new"}), "old");
    EXPECT_EQ(name_if_refusing({"new", "old"}), "new");
    std::filesystem::remove(path);
    EXPECT_THROW(ConfigFile::read_or_fall_back(path, copies()), InputError);
}

TEST_F(LastGoodFiles, EachListFallsBackByItselfUnderThePresentRules) {
    write("a", "192.0.2.1\n");
    write("b", "192.0.2.2\n");
    put_into_force(
        with_rules("{action = 'block', addresses_file = 'a'}, {action = 'block', addresses_file = 'b'}"));
    const std::string broken = write("a", "192.0.2.3\n192.0.2.8:443\n");
    write("b", "192.0.2.4\n");
    const Settings now =
        with_rules("{action = 'block', addresses_file = 'b'}, {action = 'bypass', addresses_file = 'a'}");
    EXPECT_THROW(put_into_force(now), InputError);
    // A start on the copy must leave it there for the next.
    put_into_force(now, OnError::fall_back);
    ListReader lists(now, OnError::fall_back);
    EXPECT_EQ(lists.addresses(now.rules[0]), std::vector{*Prefix::parse("192.0.2.4")});
    EXPECT_EQ(lists.addresses(now.rules[1]), std::vector{*Prefix::parse("192.0.2.1")});
    ASSERT_EQ(lists.problems().size(), 1);
    EXPECT_TRUE(lists.problems()[0].starts_with(broken + ":2:"));

    std::filesystem::remove(broken);
    EXPECT_NO_THROW(put_into_force(now, OnError::fall_back));
    put_into_force(with_rules("{action = 'block', addresses_file = 'b'}"));
    EXPECT_THROW(put_into_force(now, OnError::fall_back), InputError);
}

TEST_F(LastGoodFiles, AListOfTheWrongKindStopsNoStartAndIsNeverKept) {
    const Settings settings = with_rules("{action = 'block', addresses_file = 'a'}");
    write("a", "0.0.0.0 ads.example\n");
    EXPECT_THROW(put_into_force(settings), InputError);
    put_into_force(settings, OnError::fall_back);
    ListReader lists(settings, OnError::fall_back);
    lists.addresses(settings.rules[0]);
    EXPECT_TRUE(lists.problems().at(0).ends_with("There is no good copy of the list"));

    write("a", "192.0.2.1\n");
    put_into_force(settings);
    write("a", "0.0.0.0 ads.example\n");
    EXPECT_EQ(ListReader(settings, OnError::fall_back).addresses(settings.rules[0]),
              std::vector{*Prefix::parse("192.0.2.1")});
}

TEST_F(LastGoodFiles, OnlyABlockListIsWarnedOfForPrivateRanges) {
    write("a", "0.0.0.0/8\n8.0.0.0/6\n192.168.1.1\n203.0.113.0/24\nfd00::/8\n172.16.0.0/12\n");
    const auto warnings =
        RuleSet::compile(with_rules("{action = 'block', addresses_file = 'a'}"), 0).warnings;
    ASSERT_EQ(warnings.size(), 1);
    EXPECT_NE(warnings[0].find("with 8.0.0.0/6, 192.168.1.1/32, fd00::/8 and 1 more"), std::string::npos);
    EXPECT_TRUE(
        RuleSet::compile(with_rules("{action = 'bypass', addresses_file = 'a'}"), 0).warnings.empty());
}

TEST(HomeNet, FollowsVariablesAndNegations) {
    const auto covered = [](const std::string& home_net) {
        const SuricataYaml yaml("vars.address-groups.HOME_NET = " + home_net +
                                "\nvars.address-groups.LAB = [198.51.100.0/24, $HOME_NET]\n");
        return Networks::home_net_of(yaml).covered_by(
            parse_address_list("192.0.2.1\n192.0.2.200\n198.0.0.0/8", "f"));
    };
    EXPECT_EQ(covered("192.0.2.0/25"), "192.0.2.1/32");
    EXPECT_EQ(covered("[192.0.2.0/24, ![192.0.2.0/25, 192.0.2.201], 198.51.100.7]"),
              "192.0.2.200/32, 198.0.0.0/8");
    EXPECT_EQ(covered("[ !192.0.2.1,192.0.2.1-192.0.2.99 ]"), "");
    EXPECT_EQ(covered("[$LAB]"), "198.0.0.0/8");
    EXPECT_EQ(covered("any"), "");
}

TEST(ReadGroup, HasOnlyCommandsThatLook) {
    for (const std::string_view name : read_only_commands) {
        ASSERT_NE(find_command(name), nullptr) << name;
        EXPECT_EQ(find_command(name)->effect, CommandInfo::looks) << name;
    }
    EXPECT_FALSE(is_read_only("a-later-command"));
}

}  // namespace idslb::last_good_tests
