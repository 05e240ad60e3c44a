#include "daemon/commands/order_commands.hpp"

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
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

}  // namespace

OrderCommands::OrderCommands(CommandTable& table, const Settings& settings, RuleManager& rules,
                             Background& background)
    : settings_(settings), rules_(rules), background_(background) {
    for (const Action action : {Action::bypass, Action::block, Action::release})
        table.add(action_names.at(static_cast<size_t>(action)),
                  std::bind_front(&OrderCommands::take_order, this, action));
    table.add("unblock", std::bind_front(&OrderCommands::unblock, this));
    table.add("orders", std::bind_front(&OrderCommands::list, this));
    table.add("enforce", std::bind_front(&OrderCommands::enforce, this));
}

void OrderCommands::require_ips() const {
    if (settings_.mode != Mode::ips)
        throw InputError(R"(this appliance drops nothing: its mode is not "ips")");
}

Json OrderCommands::with_storage_problem(Json result) const {
    if (!rules_.storage_problem().empty()) result["warning"] = rules_.storage_problem();
    return result;
}

void OrderCommands::take_order(Action action, const Json& request, const Reply& reply) {
    if (action == Action::block) require_ips();
    if (operand_of(request).empty()) throw InputError("the filter cannot be used: it is blank");
    const auto time = duration_of(request, "for");
    with_filter(background_, request, reply,
                [this, action, time, reply](const std::optional<Filter>& filter) {
                    order(action, *filter, time, reply);
                });
}

void OrderCommands::order(Action action, const Filter& filter, std::optional<Nanoseconds> time,
                          const Reply& reply) {
    const auto answer = [this, action, time, reply, text = filter.text()](const RuleManager::Reach& reach) {
        const std::string_view name = action_names.at(static_cast<size_t>(action));
        log::info("order: {} \"{}\"{}; {} flows changed", name, text,
                  time ? " for " + format_duration(*time) : "", reach.changed);
        Json result{{"action", name},
                    {"flows", reach.changed},
                    {"for", time ? Json(format_duration(*time)) : Json()}};
        if (reach.in_tunnels != 0) result["in_tunnels"] = reach.in_tunnels;
        if (reach.ended) result["ended"] = describe_order(*reach.ended);
        reply(time || reach.ended ? with_storage_problem(result) : result);
    };
    rules_.order(action, filter, time, answer);
}

void OrderCommands::unblock(const Json& request, const Reply& reply) {
    rules_.unblock(operand_of(request), [this, reply](const Order& ended) {
        log::info("the order to block \"{}\" was ended", ended.filter);
        reply(with_storage_problem({{"ended", describe_order(ended)}}));
    });
}

void OrderCommands::enforce(const Json& request, const Reply& reply) {
    const std::string word = lowercase(operand_of(request));
    if (word != "on" && word != "off") throw InputError("enforce takes off or on");
    // In inline-ids, it is for the change to ips.
    if (!settings_.is_inline()) require_ips();
    const auto time = duration_of(request, "for");
    if (word == "on" && time && (rules_.enforcing() || rules_.enforce_flips_at()))
        throw InputError("enforcement would go off for good when that time ends. Use: enforce on");
    rules_.enforce(word == "on", time);
    reply({{"enforcing", word == "on"}, {"for", time ? Json(format_duration(*time)) : Json()}});
}

// The latest first.
void OrderCommands::list(const Json& request, const Reply& reply) {
    const size_t limit = request.contains("limit") ? limit_of(request) : SIZE_MAX;
    const auto& entries = rules_.orders().entries();
    const auto orders = std::make_shared<std::vector<Order>>();
    for (auto entry = entries.rbegin(); entry != entries.rend() && orders->size() < limit; ++entry)
        orders->push_back(static_cast<const Order&>(entry->second));
    reply.in_background(background_, [orders, all = entries.size()] {
        Json listed = Json::array();
        for (const Order& order : *orders) listed.push_back(describe_order(order));
        return Json{{"matching", all}, {"orders", std::move(listed)}};
    });
}

}  // namespace idslb
