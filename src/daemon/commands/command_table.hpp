#pragma once

#include <map>

#include "daemon/commands/control_server.hpp"
#include "daemon/event_log.hpp"

namespace idslb {

// Gives each request from the control socket to its handler, and notes it in the event log.
// api/commands.hpp says which commands there are.
class CommandTable : Pinned {
public:
    explicit CommandTable(EventLog& event_log) : event_log_(event_log) {}

    void add(std::string_view name, ControlServer::Handler handler) {
        handlers_.emplace(name, std::move(handler));
    }
    void run(const Json& request, const ControlServer::Reply& reply);
    void refuse_changes() { takes_changes_ = false; }

private:
    EventLog& event_log_;
    std::map<std::string_view, ControlServer::Handler> handlers_;
    bool takes_changes_ = true;
};

}  // namespace idslb
