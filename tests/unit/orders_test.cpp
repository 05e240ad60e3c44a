#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/error.hpp"
#include "frames.hpp"
#include "rules/order_book.hpp"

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
