#include "daemon/commands/drain_commands.hpp"

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/units.hpp"
#include "daemon/commands/requests.hpp"

namespace idslb {
namespace {

Json describe_drain(const RuleManager& rules, std::optional<Nanoseconds> time, bool is_settled) {
    Json result{{"drained", rules.is_to_drain()}, {"for", time ? Json(format_duration(*time)) : Json()}};
    if (!is_settled) result["warning"] = "the disk is slow, so a crash just now would lose this change";
    if (!rules.storage_problem().empty()) result["warning"] = rules.storage_problem();
    return result;
}

// A link that is down at one end only would lose the traffic of the other.
void give_up_draining(RuleManager& rules, Drain& drain, const std::string& error, const Reply& reply) {
    rules.resume([&drain, error, reply](bool) {
        drain.follow_order([error, reply](const std::string&) {
            reply({{"error", error + ", so nothing is drained. Shut the ports on the switches instead"}});
        });
    });
}

}  // namespace

void add_drain_commands(CommandTable& table, const Settings& settings, RuleManager& rules, Drain& drain) {
    const auto carry_out = [&rules, &drain](std::optional<Nanoseconds> time, const Reply& reply) {
        return [&rules, &drain, time, reply](bool is_settled) {
            drain.follow_order([&rules, &drain, time, reply, is_settled](const std::string& error) {
                if (!error.empty()) return give_up_draining(rules, drain, error, reply);
                reply(describe_drain(rules, time, is_settled));
            });
        };
    };
    table.add("drain", [&settings, &rules, carry_out](const Json& request, const Reply& reply) {
        if (!settings.is_inline())
            throw InputError(R"(this appliance carries no traffic to drain: its mode is "ids")");
        const auto time = duration_of(request, "for");
        rules.drain(time, carry_out(time, reply));
    });
    table.add("resume", [&rules, carry_out](const Json&, const Reply& reply) {
        rules.resume(carry_out(std::nullopt, reply));
    });
}

}  // namespace idslb
