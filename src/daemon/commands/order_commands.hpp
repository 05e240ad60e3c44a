#pragma once

#include "daemon/appliance.hpp"

namespace idslb {

// bypass, block and release. With `time`, it is an order.
void command_flows(Appliance& appliance, Action action, const Filter& filter, std::optional<Nanoseconds> time,
                   const ControlServer::Reply& reply);
void unblock(Appliance& appliance, const std::string& filter, const ControlServer::Reply& reply);
// The latest first.
void list_orders(Appliance& appliance, size_t limit, const ControlServer::Reply& reply);

}  // namespace idslb
