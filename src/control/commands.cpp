#include "control/commands.hpp"

#include "base/error.hpp"
#include "control/json.hpp"
#include "control/status.hpp"

namespace idslb {

void run_command(Sensor& sensor, const Json& request, const ControlServer::Reply& reply) {
    const std::string command = request.at("command");
    if (command == "status") return reply(make_status(sensor));
    throw InputError("this appliance has no command \"" + command.substr(0, 64) + "\"");
}

}  // namespace idslb
