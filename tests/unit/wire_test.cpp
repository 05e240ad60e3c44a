#include <gtest/gtest.h>

#include <random>

#include "base/error.hpp"
#include "config/changes.hpp"
#include "rules/prefix_list.hpp"
#include "wire/nft_text.hpp"

namespace idslb {
namespace {

Settings wire_settings(const std::string& rest, const std::string& mode = "ips",
                       const std::string& failure = "worker_down = 'pass'\nappliance_down = 'pass'",
                       const std::string& device = "eth1") {
    return parse_settings("mode = '" + mode + "'\n[[port]]\ndevice = '" + device +
                              "'\npeer = 'eth2'\n[[port]]\ndevice = 'eth2'\n[failure]\n" + failure + "\n" +
                              rest,
                          "sensor.toml");
}

KernelRules kernel_rules_for(const std::vector<Order>& orders) {
    std::vector<const Order*> pointers;
    pointers.reserve(orders.size());
    for (const Order& order : orders) pointers.push_back(&order);
    return kernel_rules_of(wire_settings(""), {}, pointers);
}

bool kernel_drops(const KernelRules& kernel, const Prefix& host) {
    for (const KernelRule& rule : kernel.rules) {
        if (std::ranges::any_of(rule.timed,
                                [&](const TimedPrefix& each) { return each.prefix.contains(host); }))
            return rule.verdict == KernelRule::drop;
    }
    return false;
}

TEST(Wire, TheSettingIsRefusedWhereItCannotHold) {
    const auto refusal = [](const std::string& mode, const std::string& failure, const std::string& device) {
        try {
            wire_settings("", mode, failure + "\nappliance_down = 'pass'", device);
        } catch (const InputError& error) {
            return std::string(error.what());
        }
        return std::string();
    };
    EXPECT_NE(refusal("ips", "worker_down = 'drop'", "eth1").find("uninspected"), std::string::npos);
    EXPECT_NE(refusal("ids", "", "eth1").find("appliance_down"), std::string::npos);
    EXPECT_NE(refusal("ips", "worker_down = 'pass'", "net_null0").find("bypass_switch"), std::string::npos);
    EXPECT_EQ(refusal("inline-ids", "", "eth1"), "");
    EXPECT_FALSE(wire_settings("", "ips", "worker_down = 'pass'").failure.kernel_forwards);
}

TEST(Wire, AReloadNeitherEndsItNorPromisesThatNothingCrosses) {
    const Settings running = wire_settings("");
    Settings next = wire_settings("", "ips", "worker_down = 'pass'");
    EXPECT_EQ(keep_fixed_settings(running, next), std::vector<std::string>{"failure.appliance_down"});
    next = wire_settings("", "ips", "worker_down = 'drop'");
    EXPECT_EQ(keep_fixed_settings(running, next), std::vector<std::string>{"failure"});
    EXPECT_EQ(next.failure, running.failure);
}

TEST(Wire, AnExemptionThatItCannotTestWeakensOnlyTheBlocksThatItMayOverlap) {
    const KernelRules kernel = kernel_rules_of(wire_settings(R"(
[[rule]]
name = "video"
action = "bypass"
filter = "tcp port 443"
server_names = ["video.example"]
[[rule]]
name = "tftp"
action = "block"
filter = "udp port 69"
[[rule]]
name = "host"
action = "block"
filter = "host 192.0.2.1"
[[rule]]
name = "last"
action = "bypass"
filter = "icmp"
)"),
                                               {}, {});
    EXPECT_EQ(kernel.rules.size(), 3U);
    ASSERT_EQ(kernel.unkept.size(), 1U);
    EXPECT_TRUE(kernel.unkept[0].starts_with("rule \"host\"")) << kernel.unkept[0];
    EXPECT_NE(kernel.unkept[0].find("rule \"video\""), std::string::npos);
}

TEST(Wire, OrdersOnAddressesKeepTheirRankOrElseDropLess) {
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    const auto some_address = [&random] { return *Prefix::parse("10.0.0." + std::to_string(random() % 64)); };
    size_t merged = 0;
    for (size_t count = 1; count < 120; ++count) {
        std::vector<Order> orders;
        while (orders.size() < count) {
            const Prefix prefix = some_address().shortened(static_cast<uint8_t>(29 + random() % 4));
            orders.push_back(
                {static_cast<Action>(1 + random() % 3), "net " + format_prefix(prefix), Order::never});
            orders.back().addresses = {prefix};
        }
        const KernelRules kernel = kernel_rules_for(orders);
        ASSERT_LE(kernel.rules.size(), KernelRules::max_address_rules);
        merged += kernel.unkept.size();
        for (unsigned tries = 0; tries < 64; ++tries) {
            const Prefix host = some_address();
            bool is_blocked = false;
            for (const Order& order : orders) {
                if (order.addresses[0].contains(host)) is_blocked = order.action == Action::block;
            }
            const bool drops = kernel_drops(kernel, host);
            ASSERT_TRUE(drops == is_blocked || (!drops && !kernel.unkept.empty())) << count;
        }
    }
    EXPECT_GT(merged, 0U);
}

TEST(Wire, TimesAreRoundedTowardsDroppingLess) {
    const Nanoseconds until = 100 * second + millisecond;
    EXPECT_TRUE(
        matches_of({.verdict = KernelRule::drop, .until = until}, {})[0].starts_with("meta time < 100 "));
    EXPECT_TRUE(
        matches_of({.verdict = KernelRule::exempt, .until = until}, {})[0].starts_with("meta time < 101 "));
    EXPECT_EQ(timeout_text(until + 86'400 * second, 100 * second), " timeout 1d1ms");
    EXPECT_EQ(timeout_text(Order::never, 0), "");
}

}  // namespace
}  // namespace idslb
