#pragma once

#include "daemon/appliance.hpp"
#include "daemon/commands/control_server.hpp"

namespace idslb {

// Carries out one request from the control socket.
void run_command(Appliance& appliance, const Json& request, const ControlServer::Reply& reply);

}  // namespace idslb
