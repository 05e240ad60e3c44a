// The file that keeps timed orders across restarts. Each line is the CRC-32 of its JSON in hex, a space,
// and that JSON. The first gives the format, and each later one starts or ends an order:
//
//   CRC {"format":1}
//   CRC {"action":"block","filter":"host 192.0.2.1","until":MILLISECONDS_SINCE_1970}
//   CRC {"action":"block","filter":"host 192.0.2.1","until":0}
#pragma once

#include <span>

#include "base/clock.hpp"
#include "config/bypass_settings.hpp"

namespace idslb {

struct Order {
    Action action = Action::block;
    std::string filter{};
    Nanoseconds until = 0;  // on the wall clock

    bool operator==(const Order&) const = default;
};

// The same for filters that differ only in case or spacing, or in how they list the same addresses.
std::string key_of_filter(std::string_view filter);

struct StoredOrders {
    std::vector<Order> orders;  // those still in force, the oldest first
    size_t lines = 0;
    bool can_append = false;
    std::string damage;  // what is wrong with the file; its whole lines are read all the same
};

StoredOrders parse_orders(std::string_view text, Nanoseconds now);
std::string format_orders(std::span<const Order> orders, bool with_header);

// A damaged file gets a second name and a warning. An absent one holds no orders.
StoredOrders read_order_file(const std::string& path);
// Both return once the disk has it, and throw otherwise. Neither can harm what the file held.
void append_to_order_file(const std::string& path, std::span<const Order> changes);
void replace_order_file(const std::string& path, std::span<const Order> orders);

}  // namespace idslb
