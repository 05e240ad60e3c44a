#include "daemon/commands/command_table.hpp"

#include "api/commands.hpp"
#include "base/error.hpp"
#include "base/json.hpp"

namespace idslb {

void CommandTable::run(const Json& request, const ControlServer::Reply& reply) {
    const std::string name = request.at("command");
    const CommandInfo* command = find_command(name);
    if (command == nullptr || !handlers_.contains(name))
        throw InputError("this appliance has no command \"" + name.substr(0, 64) + "\"");
    if (command->effect == CommandInfo::changes && !takes_changes_)
        throw std::runtime_error("the appliance is stopping, or replays a file");
    const ControlServer::Handler& handler = handlers_.at(name);
    if (command->effect == CommandInfo::looks) return handler(request, reply);

    event_log_.note_command(request, "idslbctl", reply.exchange ? reply.exchange->sender() : std::nullopt);
    const auto log_failure = [this, name](const Json& answer) {
        if (answer.contains("error")) event_log_.note_failure(name, answer["error"]);
    };
    try {
        handler(request, {reply.exchange, log_failure, reply.delay});
    } catch (const std::exception& error) {
        event_log_.note_failure(name, error.what());
        throw;
    }
}

}  // namespace idslb
