// The file that keeps orders across restarts. Each line is the CRC-32 of its JSON in hex, a space, and that
// JSON. The first gives the format, and each later one starts an order, or ends it with an `until` of 0.
// Times are in milliseconds since 1970.
//
//   CRC {"format":2}
//   CRC {"action":"block","filter":"host 192.0.2.1","until":TIME}
//   CRC {"action":"block","filter":"host 192.0.2.1","until":0}
//
// Format 1 has only such lines. Format 2 adds these:
//
//   CRC {"action":"allow","filter":"host 192.0.2.1","sid":2019401,"until":TIME}
//   CRC {"action":"enforce_off","until":TIME}
//   CRC {"action":"enforce_off","boot":BOOT_ID}                  until the next boot; "from":TIME delays it
//   CRC {"action":"drain","until":TIME}                          with no time, TIME is 18446744073709
//   CRC {"action":"block","batch":N,"file":"feed.txt","addresses":["192.0.2.0/24"],"until":TIME}
//
// A batch may have many lines, and each adds its addresses. With an `until` of 0 it takes them out, or ends
// the batch if it has none.
#pragma once

#include <span>

#include "rules/order.hpp"

namespace idslb {

inline constexpr unsigned order_format = 2;

struct StoredOrders {
    std::vector<Order> orders;  // those still in force, the oldest first
    size_t weight = 0;          // of all its lines; see Order::weight()
    unsigned format = order_format;
    bool can_append = false;
    std::string damage;  // what is wrong with the file; its whole lines are read all the same
};

// The earliest format that can hold it.
inline unsigned format_needed_for(const Order& order) {
    return order.kind == Order::on_filter ? 1 : 2;
}

// The kernel's id for this boot.
std::string this_boot();

StoredOrders parse_orders(std::string_view text, Nanoseconds now, std::string_view boot = "");
std::string format_orders(std::span<const Order> orders, bool with_header);

// A damaged file gets a second name and a warning. An absent one holds no orders.
StoredOrders read_order_file(const std::string& path);
// Both return once the disk has it, and throw otherwise. Neither can harm what the file held.
void append_to_order_file(const std::string& path, std::span<const Order> changes);
void replace_order_file(const std::string& path, std::span<const Order> orders);

}  // namespace idslb
