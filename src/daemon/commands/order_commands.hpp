#pragma once

#include "daemon/commands/requests.hpp"
#include "daemon/rule_manager.hpp"

namespace idslb {

// The commands bypass, block, release, unblock, orders and enforce.
class OrderCommands : Pinned {
public:
    OrderCommands(CommandTable& table, const Settings& settings, RuleManager& rules, Background& background);

private:
    void take_order(Action action, const Json& request, const Reply& reply);
    void order(Action action, const Filter& filter, std::optional<Nanoseconds> time, const Reply& reply);
    void unblock(const Json& request, const Reply& reply);
    void list(const Json& request, const Reply& reply);
    void enforce(const Json& request, const Reply& reply);
    void require_ips() const;
    Json with_storage_problem(Json result) const;

    const Settings& settings_;
    RuleManager& rules_;
    Background& background_;
};

}  // namespace idslb
