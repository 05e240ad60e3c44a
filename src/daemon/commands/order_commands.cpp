#include "daemon/commands/order_commands.hpp"

#include "base/json.hpp"
#include "base/log.hpp"
#include "base/time_text.hpp"
#include "base/units.hpp"

namespace idslb {
namespace {

Json describe_order(const Order& order) {
    const uint64_t left = (order.until - std::min(order.until, read_clock(CLOCK_REALTIME))) / millisecond;
    return {{"action", action_names.at(static_cast<size_t>(order.action))},
            {"filter", order.filter},
            {"until", format_time(order.until)},
            {"seconds_left", static_cast<double>(left) / 1000}};
}

Json with_storage_problem(const Appliance& appliance, Json result) {
    if (!appliance.rules.storage_problem().empty()) result["warning"] = appliance.rules.storage_problem();
    return result;
}

}  // namespace

void command_flows(Appliance& appliance, Action action, const Filter& filter, std::optional<Nanoseconds> time,
                   const ControlServer::Reply& reply) {
    appliance.rules.order(action, filter, time,
                          [=, &appliance, text = filter.text()](const RuleManager::Reach& reach) {
                              const std::string_view name = action_names.at(static_cast<size_t>(action));
                              log::info("order: {} \"{}\"{}; {} flows changed", name, text,
                                        time ? " for " + format_duration(*time) : "", reach.changed);
                              Json result{{"action", name},
                                          {"flows", reach.changed},
                                          {"for", time ? Json(format_duration(*time)) : Json()}};
                              if (reach.in_tunnels != 0) result["in_tunnels"] = reach.in_tunnels;
                              if (reach.ended) result["ended"] = describe_order(*reach.ended);
                              reply(time || reach.ended ? with_storage_problem(appliance, result) : result);
                          });
}

void unblock(Appliance& appliance, const std::string& filter, const ControlServer::Reply& reply) {
    appliance.rules.unblock(filter, [&appliance, reply](const Order& ended) {
        log::info("the order to block \"{}\" was ended", ended.filter);
        reply(with_storage_problem(appliance, {{"ended", describe_order(ended)}}));
    });
}

void list_orders(Appliance& appliance, size_t limit, const ControlServer::Reply& reply) {
    const auto& entries = appliance.rules.orders().entries();
    const auto orders = std::make_shared<std::vector<Order>>();
    for (auto entry = entries.rbegin(); entry != entries.rend() && orders->size() < limit; ++entry)
        orders->push_back(static_cast<const Order&>(entry->second));
    reply.in_background(appliance.background, [orders, all = entries.size()] {
        Json listed = Json::array();
        for (const Order& order : *orders) listed.push_back(describe_order(order));
        return Json{{"matching", all}, {"orders", std::move(listed)}};
    });
}

}  // namespace idslb
