#include "config/settings.hpp"

#include <gtest/gtest.h>

#include "base/error.hpp"
#include "base/units.hpp"
#include "frames.hpp"

using namespace idslb;

namespace {

constexpr const char* inline_pair = R"(mode = "ips"
[failure]
worker_down = "pass"
[[port]]
name = "a"
device = "3B:00.0"
peer = "b"
[[port]]
name = "b"
device = "eth1"
)";

Settings read(const std::string& text) {
    return parse_settings(text, "/etc/ids/sensor.toml");
}

std::string refusal(const std::string& text) {
    try {
        read(text);
    } catch (const InputError& error) {
        return error.what();
    }
    return "accepted";
}

TEST(Settings, FillInWhatFollowsFromTheRest) {
    const Settings settings =
        read(inline_pair +
             std::string("[cores]\nworkers = \"4-11\"\n[suricata]\ninstances = 2\nlog_dir = \"log\""));
    EXPECT_EQ(settings.ports[0].device, "0000:3b:00.0");
    EXPECT_EQ(settings.ports[1].peer, 0);
    EXPECT_EQ(settings.links, std::vector<std::string>{"default"});
    EXPECT_EQ(settings.suricata.threads, 4);
    EXPECT_EQ(settings.suricata.log_dir, "/etc/ids/log");
    EXPECT_TRUE(settings.failure.overload == Overload::slow && settings.failure.forwards(Keepalive::lacp));
    EXPECT_FALSE(settings.failure.forwards(Keepalive::arp));
}

TEST(Settings, RefusalsNameTheLineAndTheFix) {
    const std::string ids = "mode = \"ids\"\n", ips = inline_pair;
    for (const auto& [text, expected] : std::vector<std::pair<std::string, std::string>>{
             {"", "mode is missing"},
             {"mode = ids", "sensor.toml:1"},
             {"mode = \"tap\"", "\"inline-ids\""},
             {"mode = \"ips\"", "worker_down = \"pass\""},
             {ids + "[suricata]\ninstanses = 2", "sensor.toml:3"},
             {ids + "[suricata]\ninstanses = 2", "instances"},
             {ids + "[suricata]\ninstances = 10\nthreads = 10", "The limit is 96"},
             {ids + "[suricata]\nthreads = true", "suricata.threads"},
             {ids + "name = \"../x\"", "letters, digits"},
             {ids + "[dpdk]\neal_args = [\"--in-memory\"]", "cannot hold --in-memory"},
             {ids + "[suricata]\nargs = ['-vD']", "cannot hold -D"},
             {ids + "[suricata]\nargs = ['--af-x=eth0']", "cannot hold --af-xdp"},
             {ids + "[[port]]\ndevice = '3b:00.0'\nburst = 9", "is for a kernel interface"},
             {ids + "[[port]]\ndevice = '3b:00.0'\nfilter = 'tcp'", "is for a kernel interface"},
             {ids + "[[port]]\ndevice = 'a'\nburst = 9\n[[port]]\ndevice = 'b'", "all ports of a link"},
             {ids + "[[port]]\ndevice = 'a'\nreject_via = 'a b'", "must be a kernel interface"},
             {ips + "burst = 9", "only listens"},
             {ids + "[control]\ngroup = 'noc'\nread_group = 'noc'", "may do everything"},
             {ids + "[[rule]]\naction = 'block'\nlist_fields = ['ip']", "is for a list file"},
             {ids + "[cores]\nrx = \"3-1\"", "cores.rx"},
             {ips + "[[port]]\ndevice = \"eth2\"", "peer is missing"},
             {ips + "[[port]]\ndevice = \"eth2\"\npeer = \"a\"", "paired with"},
             {ips + "[[port]]\ndevice = \"eth1\"", "already"},
             {ids + "x = " + std::string(100000, '['), "sensor.toml:2"},
         }) {
        EXPECT_NE(refusal(text).find(expected), std::string::npos) << refusal(text);
    }
}

TEST(Settings, DamagedFilesAreAcceptedOrRefusedInWords) {
    frames::Chance chance;
    const std::string good = inline_pair;
    for (int round = 0; round < 1500; ++round) {
        const frames::Data data = chance.damaged({good.begin(), good.end()});
        const std::string result = refusal({data.begin(), data.end()});
        ASSERT_TRUE(result == "accepted" || result.starts_with("/etc/ids/sensor.toml")) << result;
    }
}

TEST(Units, ReadWhatPeopleWrite) {
    EXPECT_EQ(parse_duration("1.5 s"), 1500 * millisecond);
    EXPECT_EQ(parse_duration("10m"), 600 * second);
    EXPECT_EQ(parse_size("64KiB"), 65536);
    EXPECT_EQ(parse_size("1 MB"), 1000000);
    EXPECT_EQ(parse_cpu_list("2-3, 8"), (std::vector<unsigned>{2, 3, 8}));
    for (const char* bad : {"", "-1s", "s", "1e99", "nan", "99999999999999999999999", "5 parsecs"}) {
        EXPECT_FALSE(parse_duration(bad) || parse_size(bad) || parse_cpu_list(bad)) << bad;
    }
}

}  // namespace
