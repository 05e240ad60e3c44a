#pragma once

#include "base/background.hpp"
#include "base/json_fwd.hpp"
#include "base/socket_server.hpp"

namespace idslb {

struct Appliance;

// Listens where suricata.yaml says, and speaks for all instances to suricatasc and its like.
class CommandSocket : Pinned {
public:
    CommandSocket(EventLoop& loop, Appliance& appliance) : appliance_(appliance), asking_(loop) {}
    ~CommandSocket() { close(); }

    // An empty path closes it. A socket that somebody else serves is left to them.
    void serve_at(const std::string& path);

private:
    using Answer = std::function<void(const Json&)>;

    void open(const std::string& path);
    void close();
    void take(const std::string& text, SocketServer::Exchange exchange);
    void carry_out(const Json& request, const Answer& answer);
    void reload_rules(bool waits, const Answer& answer);
    void pass_on(const Json& request, const Answer& answer);

    Appliance& appliance_;
    std::string path_;
    std::shared_ptr<SocketServer> server_;
    Background asking_;
};

}  // namespace idslb
