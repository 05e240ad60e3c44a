#include <fmt/core.h>
#include <zlib.h>

#include "base/text.hpp"
#include "rules/order_book.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace idslb;
    const std::string text(data, data + size);
    parse_orders(text, 1);
    // The fuzzer would never get past the checksums.
    std::string checked;
    for (const std::string_view line : split(text, '\n'))
        checked += fmt::format("{:08x} {}\n",
                               crc32_z(0, reinterpret_cast<const Bytef*>(line.data()), line.size()), line);
    const std::vector<Order> orders = parse_orders(checked, 1).orders;
    if (parse_orders(format_orders(orders, true), 1).orders != orders) abort();

    RuleId last_id = 0;
    OrderBook book([&last_id] { return ++last_id; });
    for (const Order& order : orders) {
        if (order.kind == Order::batch) {
            book.add_batch(order);
            book.take_out_of_batches({order.addresses.back()});
            continue;
        }
        if (addresses_of_filter(order.filter).empty()) continue;  // libpcap might ask a resolver
        if (book.allowances().size() == Allowance::max_in_force) continue;
        book.add(order, Filter({"ip", "any"}));
    }
    while (!book.remove_due(UINT64_MAX).empty()) {
    }
    if (!book.rules().empty()) abort();
    return 0;
}
