#include "daemon/commands/order_commands.hpp"

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "base/time_text.hpp"
#include "base/units.hpp"
#include "daemon/commands/batch_request.hpp"

namespace idslb {
namespace {

Json describe_order(const Order& order) {
    Json described{{"action", order.action_name()}};
    described.update(order.describe_subject());
    if (order.from != 0) described["from"] = format_time(order.from);
    const uint64_t left = (order.until - std::min(order.until, read_clock(CLOCK_REALTIME))) / millisecond;
    described["until"] = order.until == Order::never ? Json() : Json(format_time(order.until));
    described["seconds_left"] = order.until == Order::never ? Json() : Json(static_cast<double>(left) / 1000);
    return described;
}

Json describe_reach(std::string_view action, std::optional<Nanoseconds> time,
                    const RuleManager::Reach& reach) {
    Json result{
        {"action", action}, {"flows", reach.changed}, {"for", time ? Json(format_duration(*time)) : Json()}};
    if (reach.in_tunnels != 0) result["in_tunnels"] = reach.in_tunnels;
    if (reach.ended) result["ended"] = describe_order(*reach.ended);
    return result;
}

void require_filter(const Json& request) {
    if (operand_of(request).empty()) throw InputError("the filter cannot be used: it is blank");
}

Nanoseconds required_time_of(const Json& request, std::string_view command) {
    const auto time = duration_of(request, "for");
    if (!time) throw InputError(fmt::format("{} needs a time, such as --for 12h", command));
    return *time;
}

uint32_t sid_in(const Json& request) {
    const auto sid = parse_number<uint32_t>(request.value("sid", ""));
    if (!sid || *sid == 0)
        throw InputError("--sid must give one signature's number, such as 2019401. idslbctl drops shows it");
    return *sid;
}

std::vector<std::string> warnings_of_batch(const RuleManager::Batch& batch, const Networks& home_net) {
    std::vector<std::string> warnings;
    const auto compare = [&](const Networks& networks, std::string_view name) {
        const std::string covered = networks.covered_by(batch.addresses);
        if (covered.empty()) return;
        warnings.push_back(
            fmt::format("{} covers {}, with {}. If your own hosts are cut off, unblock takes them out",
                        batch.file, name, covered));
    };
    compare(Networks::private_ranges(), "private addresses");
    compare(home_net, "addresses in HOME_NET");
    return warnings;
}

}  // namespace

OrderCommands::OrderCommands(CommandTable& table, const Parts& parts)
    : settings_(parts.settings),
      rules_(parts.rules),
      signatures_(parts.signatures),
      home_net_(parts.home_net),
      background_(parts.background) {
    for (const Action action : {Action::bypass, Action::block, Action::release})
        table.add(action_names.at(static_cast<size_t>(action)),
                  std::bind_front(&OrderCommands::take_order, this, action));
    table.add("unblock", std::bind_front(&OrderCommands::unblock, this));
    table.add("allow", std::bind_front(&OrderCommands::take_allowance, this));
    table.add("disallow", std::bind_front(&OrderCommands::disallow, this));
    table.add("orders", std::bind_front(&OrderCommands::list, this));
    table.add("enforce", std::bind_front(&OrderCommands::enforce, this));
}

void OrderCommands::require_ips() const {
    if (settings_.mode != Mode::ips)
        throw InputError(R"(this appliance drops nothing: its mode is not "ips")");
}

// In inline-ids, such a command is for the change to ips.
void OrderCommands::require_inline() const {
    if (!settings_.is_inline()) require_ips();
}

Json OrderCommands::with_storage_problem(Json result) const {
    if (!rules_.storage_problem().empty()) result["warning"] = rules_.storage_problem();
    return result;
}

void OrderCommands::take_order(Action action, const Json& request, const Reply& reply) {
    if (action == Action::block) require_ips();
    if (action == Action::block && request.contains("file")) return block_file(request, reply);
    require_filter(request);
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
        const Json result = describe_reach(name, time, reach);
        reply(time || reach.ended ? with_storage_problem(result) : result);
    };
    rules_.order(action, filter, time, answer);
}

void OrderCommands::block_file(const Json& request, const Reply& reply) {
    const Nanoseconds time = required_time_of(request, "block --file");
    const auto result = std::make_shared<Json>();
    const auto examine = [result, home_net = home_net_](const RuleManager::Batch& batch) {
        *result = {{"addresses", batch.addresses.size()},
                   {"list_warnings", warnings_of_batch(batch, home_net)}};
    };
    with_batch(background_, request, reply, examine, [this, time, reply, result](RuleManager::Batch batch) {
        const auto answer = [this, time, reply, result, file = batch.file](const RuleManager::Reach& reach) {
            log::info("order: block {} addresses from {} for {}; {} flows changed",
                      result->at("addresses").get<size_t>(), file, format_duration(time), reach.changed);
            Json whole = describe_reach("block", time, reach);
            whole.update(*result);
            reply(with_storage_problem(whole));
        };
        rules_.block_batch(std::move(batch), time, answer);
    });
}

void OrderCommands::unblock(const Json& request, const Reply& reply) {
    const auto answer = [this, reply](const RuleManager::Unblocked& unblocked) {
        Json result = Json::object();
        if (unblocked.ended) {
            log::info("the order to {} was ended", unblocked.ended->in_words());
            result["ended"] = describe_order(*unblocked.ended);
        }
        if (!unblocked.ended || unblocked.addresses != 0) {
            log::info("{} addresses were unblocked", unblocked.addresses);
            result["addresses"] = unblocked.addresses;
        }
        reply(with_storage_problem(result));
    };
    if (!request.contains("file")) return rules_.unblock(operand_of(request), answer);
    with_batch(background_, request, reply, {}, [this, answer](const RuleManager::Batch& batch) {
        rules_.unblock_each(batch.addresses, answer);
    });
}

void OrderCommands::take_allowance(const Json& request, const Reply& reply) {
    require_inline();
    require_filter(request);
    const uint32_t sid = sid_in(request);
    const Nanoseconds time = required_time_of(request, "allow");
    with_filter(background_, request, reply, [this, sid, time, reply](const std::optional<Filter>& filter) {
        allow(Allowance(sid, *filter), time, reply);
    });
}

void OrderCommands::allow(const Allowance& allowance, Nanoseconds time, const Reply& reply) {
    rules_.allow(allowance, time, [this, allowance, time, reply](const RuleManager::Reach& reach) {
        log::info("order: allow sid {} for \"{}\" for {}; {} flows freed", allowance.sid(),
                  allowance.filter().text(), format_duration(time), reach.changed);
        Json result = describe_reach("allow", time, reach);
        result["signature_id"] = allowance.sid();
        // It may be about to be loaded, so that is no error.
        result["is_loaded"] = !signatures_.is_missing(allowance.sid());
        reply(with_storage_problem(result));
    });
}

void OrderCommands::disallow(const Json& request, const Reply& reply) {
    rules_.disallow(sid_in(request), operand_of(request), [this, reply](const Order& ended) {
        log::info("the order to {} was ended", ended.in_words());
        reply(with_storage_problem({{"ended", describe_order(ended)}}));
    });
}

void OrderCommands::enforce(const Json& request, const Reply& reply) {
    const std::string word = lowercase(operand_of(request));
    if (word != "on" && word != "off") throw InputError("enforce takes off or on");
    require_inline();
    const auto time = duration_of(request, "for");
    if (word == "on" && time && (rules_.enforcing() || rules_.enforce_flips_at()))
        throw InputError("enforcement would go off for good when that time ends. Use: enforce on");
    rules_.enforce(word == "on", time, [this, word, time, reply](bool is_settled) {
        Json result{{"enforcing", word == "on"}, {"for", time ? Json(format_duration(*time)) : Json()}};
        if (!is_settled) result["warning"] = "the disk is slow, so a crash just now would lose this change";
        reply(with_storage_problem(result));
    });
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
