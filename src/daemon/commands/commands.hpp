#pragma once

#include "daemon/commands/control_server.hpp"
#include "daemon/appliance.hpp"

namespace idslb {

// Carries out one request from the control socket.
void run_command(Sensor& sensor, const Json& request, const ControlServer::Reply& reply);

}  // namespace idslb
