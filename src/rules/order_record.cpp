#include "rules/order_record.hpp"

#include "base/json.hpp"
#include "rules/prefix_list.hpp"

namespace idslb {
namespace {

std::optional<std::string> text_in(const Json& record, const char* key) {
    if (!record.contains(key) || !record[key].is_string()) return std::nullopt;
    return record[key].get<std::string>();
}

std::optional<uint64_t> number_in(const Json& record, const char* key, uint64_t most) {
    if (!record.contains(key) || !record[key].is_number_unsigned()) return std::nullopt;
    const auto number = record[key].get<uint64_t>();
    return number <= most ? std::optional(number) : std::nullopt;
}

std::optional<Nanoseconds> time_in(const Json& record, const char* key) {
    const auto milliseconds = number_in(record, key, Order::never / millisecond);
    return milliseconds ? std::optional(*milliseconds * millisecond) : std::nullopt;
}

std::optional<Order> enforcement_of(const Json& record) {
    Order order = Order::not_to_enforce(time_in(record, "until").value_or(Order::never));
    order.from = time_in(record, "from").value_or(0);
    if (order.until != Order::never) return order;
    const auto boot = text_in(record, "boot");
    if (!boot) return std::nullopt;
    order.boot = *boot;
    return order;
}

std::optional<Order> batch_of(const Json& record, Nanoseconds until) {
    const auto number = number_in(record, "batch", UINT64_MAX);
    if (!number || !record.contains("addresses") || !record["addresses"].is_array()) return std::nullopt;
    Order batch{.until = until,
                .kind = Order::batch,
                .number = *number,
                .file = text_in(record, "file").value_or("")};
    for (const Json& entry : record["addresses"]) {
        const auto prefix = entry.is_string() ? Prefix::parse(entry.get<std::string>()) : std::nullopt;
        if (!prefix) return std::nullopt;
        batch.addresses.push_back(*prefix);
    }
    return batch;
}

std::vector<Json> records_of_batch(const Order& batch) {
    constexpr size_t most_in_a_line = 1000;
    std::vector<Json> records;
    std::span<const Prefix> rest = batch.addresses;
    do {
        const std::span<const Prefix> part = rest.first(std::min(rest.size(), most_in_a_line));
        Json addresses = Json::array();
        for (const Prefix& prefix : part) addresses.push_back(format_prefix(prefix));
        Json& record = records.emplace_back(Json{{"action", "block"}, {"batch", batch.number}});
        if (!batch.file.empty()) record["file"] = batch.file;
        record["addresses"] = std::move(addresses);
        record["until"] = batch.until / millisecond;
        rest = rest.subspan(part.size());
    } while (!rest.empty());
    return records;
}

}  // namespace

std::vector<Json> records_of(const Order& order) {
    if (order.kind == Order::batch) return records_of_batch(order);
    Json record{{"action", order.action_name()}};
    if (order.kind != Order::enforce_off && order.kind != Order::drain) record["filter"] = order.filter;
    if (order.kind == Order::allowance) record["sid"] = order.sid;
    if (order.from != 0) record["from"] = order.from / millisecond;
    if (order.ends_with_boot()) {
        record["boot"] = order.boot;
    } else {
        record["until"] = order.until / millisecond;
    }
    return std::vector<Json>(1, record);
}

std::optional<Order> order_of(const Json& record) {
    const auto name = text_in(record, "action");
    if (name == "enforce_off") return enforcement_of(record);
    const auto until = time_in(record, "until");
    if (!name || !until) return std::nullopt;
    if (name == "drain") return Order::to_drain(*until);
    if (name == "block" && record.contains("batch")) return batch_of(record, *until);

    const auto filter = text_in(record, "filter");
    if (!filter) return std::nullopt;
    if (name == "allow") {
        const auto sid = static_cast<uint32_t>(number_in(record, "sid", UINT32_MAX).value_or(0));
        return sid != 0 ? std::optional(Order::to_allow(sid, *filter, *until)) : std::nullopt;
    }
    const auto* action = std::find(action_names.begin() + 1, action_names.end(), *name);
    if (action == action_names.end()) return std::nullopt;
    return Order{static_cast<Action>(action - action_names.begin()), *filter, *until};
}

}  // namespace idslb
