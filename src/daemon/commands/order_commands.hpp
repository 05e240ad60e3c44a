#pragma once

#include "api/rule_failures.hpp"
#include "daemon/commands/requests.hpp"
#include "daemon/rule_manager.hpp"
#include "rules/own_networks.hpp"

namespace idslb {

// The commands bypass, block, release, unblock, allow, disallow, orders and enforce.
class OrderCommands : Pinned {
public:
    struct Parts {
        const Settings& settings;
        RuleManager& rules;
        const RuleFailures& signatures;
        const Networks& home_net;
        Background& background;
    };

    OrderCommands(CommandTable& table, const Parts& parts);

private:
    void take_order(Action action, const Json& request, const Reply& reply);
    void order(Action action, const Filter& filter, std::optional<Nanoseconds> time, const Reply& reply);
    void block_file(const Json& request, const Reply& reply);
    void unblock(const Json& request, const Reply& reply);
    void take_allowance(const Json& request, const Reply& reply);
    void allow(const Allowance& allowance, Nanoseconds time, const Reply& reply);
    void disallow(const Json& request, const Reply& reply);
    void list(const Json& request, const Reply& reply);
    void enforce(const Json& request, const Reply& reply);
    void require_ips() const;
    void require_inline() const;
    Json with_storage_problem(Json result) const;

    const Settings& settings_;
    RuleManager& rules_;
    const RuleFailures& signatures_;
    const Networks& home_net_;
    Background& background_;
};

}  // namespace idslb
