#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/error.hpp"
#include "frames.hpp"
#include "idslb/allowances.h"
#include "rules/order_book.hpp"
#include "rules/prefix_list.hpp"

namespace idslb::order_tests {

struct Book {
    RuleId last_id = 0;
    OrderBook orders{[this] { return ++last_id; }};

    RuleSet published() const {
        RuleSet set;
        orders.put_before(set);
        return set;
    }
};

const Parser parser({}, 1, true);

std::optional<Action> action_for(const RuleSet& set, const frames::Data& frame) {
    const Rule* rule = set.match_orders({parser, frame, frames::parse(frame, parser), {}});
    return rule != nullptr ? std::optional(rule->action) : std::nullopt;
}

frames::Data packet_from(size_t host, size_t port = 80) {
    return frames::ip(4, host, 999, 17, frames::words({port, port, 8, 0}));
}

std::string any_filter(frames::Chance& chance) {
    const auto host = [&] { return fmt::format("host 10.0.0.{}", chance.below(256)); };
    switch (chance.below(16)) {
        case 0: return fmt::format("port {}", 1 + chance.below(20));
        case 1: return fmt::format("net 10.0.0.{}/28", 16 * chance.below(16));
        case 2: return host() + " or src " + host();
        case 3: return chance.below(8) == 0 ? "net 10.0.0.0/9" : "host fd00::1";
        default: return host();
    }
}

TEST(OrderBook, TheLatestOrderThatLibpcapWouldMatchWins) {
    frames::Chance chance;
    Book book;
    std::vector<std::pair<Action, Filter>> plain;
    for (int step = 0; step < 600; ++step) {
        const Filter filter({any_filter(chance), "test"});
        std::erase_if(plain, [&](const auto& each) {
            return key_of_filter(each.second.text()) == key_of_filter(filter.text());
        });
        const RuleSet earlier = book.published();
        const frames::Data frame = frames::frame(packet_from(chance.below(256), 1 + chance.below(200)));
        const auto before = action_for(earlier, frame);
        if (chance.below(4) == 0) {
            book.orders.remove(filter.text());
        } else {
            plain.emplace_back(static_cast<Action>(1 + chance.below(3)), filter);
            book.orders.add({plain.back().first, filter.text(), 1}, filter);
        }
        std::optional<Action> wanted;
        for (const auto& [action, each] : plain) {
            if (each.matches(FilterInput(frame, frames::parse(frame, parser)))) wanted = action;
        }
        ASSERT_EQ(action_for(book.published(), frame), wanted) << step;
        ASSERT_EQ(action_for(earlier, frame), before) << "a published set has changed";
    }
    EXPECT_GT(plain.size(), 2 * OrderBook::max_counted_apart);
}

TEST(OrderBook, InAnUntrustedTunnelOnlyABlockMatches) {
    Book book;
    book.orders.add({Action::bypass, "host 10.0.0.1", 1});
    book.orders.add({Action::block, "host 10.0.0.2", 1});
    const auto tunnelled = [](size_t host) {
        return frames::frame(frames::tunnel(4, packet_from(host), 4, 901, 900, 7));
    };
    EXPECT_EQ(action_for(book.published(), tunnelled(1)), std::nullopt);
    EXPECT_EQ(action_for(book.published(), tunnelled(2)), Action::block);
    book.orders.set_blocking(false);
    EXPECT_EQ(action_for(book.published(), tunnelled(2)), std::nullopt);
    EXPECT_EQ(action_for(book.published(), frames::frame(packet_from(1))), Action::bypass);
}

TEST(OrderBook, RefusesTooManyFiltersAndStillTakesAddresses) {
    Book book;
    for (size_t port = 1; port <= OrderBook::max_on_filters; ++port)
        book.orders.add({Action::block, fmt::format("port {}", port), port});
    EXPECT_THROW(book.orders.add({Action::block, "port 999", 1}), InputError);
    book.orders.add({Action::bypass, " port  1", 100});
    book.orders.add({Action::block, "host 10.0.0.1", 100});
    EXPECT_EQ(book.orders.remove_due(99).size(), OrderBook::max_on_filters - 1);
    EXPECT_EQ(book.orders.entries().size(), 2);
}

Order batch_of(const std::vector<std::string>& addresses, Nanoseconds until, uint64_t number = 1) {
    Order batch{.until = until, .kind = Order::batch, .number = number, .file = "feed"};
    for (const std::string& text : addresses) batch.addresses.push_back(Prefix::parse(text).value());
    return batch;
}

std::vector<Order> orders_in(const OrderBook& book) {
    std::vector<Order> orders;
    for (const auto& [serial, entry] : book.entries()) orders.push_back(static_cast<const Order&>(entry));
    return orders;
}

TEST(Batches, EachAddressIsBlockedUntilItsLatestTimeAndTheFileAgrees) {
    frames::Chance chance;
    Book book;
    std::array<Nanoseconds, 256> blocked_until{};
    std::string file = format_orders({}, true);
    for (Nanoseconds now = second; now < 150 * second; now += second) {
        const bool blocks = chance.below(3) != 0;
        const Nanoseconds until = now + (1 + chance.below(20)) * second;
        std::vector<std::string> addresses{"fd00::/16"};
        for (size_t left = 1 + chance.below(8); left != 0; --left) {
            const size_t bits = chance.below(3) == 0 ? chance.below(7) : 0;
            const size_t first = chance.below(256) >> bits << bits;
            addresses.push_back(fmt::format("10.0.0.{}/{}", first, 32 - bits));
            for (Nanoseconds& end : std::span(blocked_until).subspan(first, 1U << bits))
                end = blocks ? std::max(end, until) : 0;
        }
        const Order batch = batch_of(addresses, until, now);
        file += format_orders(
            blocks ? book.orders.add_batch(batch) : book.orders.unblock_each(batch.addresses).changes, false);
        book.orders.remove_due(now);

        const RuleSet set = book.published();
        for (size_t host = 0; host < blocked_until.size(); ++host)
            ASSERT_EQ(action_for(set, frames::frame(packet_from(host))).has_value(),
                      blocked_until[host] > now);
        if (now % (10 * second) == 0) {
            ASSERT_EQ(parse_orders(file, now).orders, orders_in(book.orders));
        }
    }
}

TEST(Batches, AFeedThatIsLoadedAgainTakesNoMoreRoom) {
    Book book;
    book.orders.add_batch(batch_of({"10.0.0.1", "10.0.0.2"}, 1));
    book.orders.add_batch(batch_of({"10.0.0.2", "10.0.0.3"}, 2));
    book.orders.add_batch(batch_of({"10.0.0.3", "10.0.0.2"}, 3));
    EXPECT_EQ(book.orders.entries().size(), 2);
    EXPECT_EQ(book.orders.weight(), 2 + 3);
    EXPECT_THROW(book.orders.add_batch(batch_of({}, 4)), InputError);
}

TEST(Batches, CuttingAnAddressOutOfANetworkHasALimit) {
    const std::vector network{Prefix::parse("2001:db8::/32").value()};
    const PrefixCutter cutter({Prefix::parse("2001:db8::1").value(), Prefix::parse("32.1.13.184").value()});
    const std::vector<Prefix> rest = cutter.rest_of(network, 96).value();
    EXPECT_EQ(rest.size(), 96);
    EXPECT_EQ(format_prefix(rest.front()), "2001:db8::");
    EXPECT_EQ(format_prefix(rest.back()), "2001:db8:8000::/33");
    EXPECT_EQ(cutter.rest_of(network, 95), std::nullopt);
}

TEST(Allowances, StandBesideTheOtherOrdersAndHaveALimit) {
    Book book;
    book.orders.add({Action::block, "host 10.0.0.1", 100});
    for (uint32_t sid = 1; sid <= Allowance::max_in_force; ++sid)
        book.orders.add(Order::to_allow(sid, "host 10.0.0.1", sid));
    EXPECT_THROW(book.orders.add(Order::to_allow(1, "tcp", 1)), InputError);
    book.orders.add(Order::to_allow(1, "src host 10.0.0.1", 200));
    EXPECT_EQ(action_for(book.published(), frames::frame(packet_from(1))), Action::block);

    const auto shared = std::make_unique<idslb_allowances>();
    share_allowances(book.published().allowances, *shared);
    book.orders.remove_due(199);
    share_allowances(book.published().allowances, *shared);
    EXPECT_EQ(shared->lists[shared->version % 2].count, 1);
    EXPECT_EQ(shared->lists[shared->version % 2].entries[0].sid, 1);
    EXPECT_EQ(shared->lists[(shared->version + 1) % 2].count, Allowance::max_in_force)
        << "a reader may be in it";
}

TEST(OrderFile, ARebootEndsOnlyAnEnforceOffWithNoTime) {
    Order untimed = Order::not_to_enforce(Order::never);
    untimed.boot = "first";
    untimed.from = 5 * second;
    const std::vector orders{Order::to_allow(7, "tcp", second), untimed};
    EXPECT_EQ(parse_orders(format_orders(orders, true), 0, "first").orders, orders);
    EXPECT_EQ(parse_orders(format_orders(orders, true), 0, "second").orders, std::vector{orders[0]});

    const std::vector timed{Order::not_to_enforce(second)};
    EXPECT_EQ(parse_orders(format_orders(timed, true), 0, "second").orders, timed);
    EXPECT_TRUE(parse_orders(format_orders(timed, true), second, "first").orders.empty());
}

TEST(OrderFile, ACutLosesOnlyWhatFollowsAndDamageOnlyItsLines) {
    frames::Chance chance;
    std::vector<Order> orders;
    orders.reserve(20);
    for (int i = 0; i < 20; ++i) orders.push_back({Action::block, fmt::format("port\n\"{}", i), second});
    const std::string text = format_orders(orders, true);
    const size_t header = text.find('\n') + 1;
    for (int trial = 0; trial < 100; ++trial) {
        const size_t at = header + chance.below(text.size() - header);
        const StoredOrders cut = parse_orders(text.substr(0, at), 0);
        const auto whole_lines = std::count(text.begin(), text.begin() + static_cast<long>(at), '\n');
        ASSERT_EQ(cut.orders, std::vector(orders.begin(), orders.begin() + whole_lines - 1));
        ASSERT_EQ(cut.damage, "");
        ASSERT_EQ(cut.can_append, text[at - 1] == '\n');

        std::string spoilt = text;
        spoilt[std::min(at, text.size() - 2)] ^= 4;
        const StoredOrders found = parse_orders(spoilt, 0);
        ASSERT_NE(found.damage, "");
        ASSERT_GE(found.orders.size(), orders.size() - 2);
        for (const Order& order : found.orders) ASSERT_EQ(std::ranges::count(orders, order), 1);
    }
}

}  // namespace idslb::order_tests
