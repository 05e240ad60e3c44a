#pragma once

#include <optional>
#include "base/background.hpp"
#include "base/json_fwd.hpp"
#include "base/socket_server.hpp"

namespace idslb {

struct Settings;

// Serves the control socket, and the one for control.read_group; see protocol.hpp.
class ControlServer : Pinned {
public:
    // Call once, at any later time, or take the socket instead. One without a client does nothing.
    struct Reply {
        std::optional<SocketServer::Exchange> exchange;
        std::function<void(const Json&)> listener{};              // is shown the answer first
        std::function<void(std::function<void()> send)> delay{};  // decides when the answer is sent

        void operator()(const Json& document) const;
        // For a long document, which `make` builds on another thread.
        void in_background(Background& background, std::function<Json()> make) const;
    };
    // May throw instead of replying; an InputError blames the request.
    using Handler = std::function<void(const Json& request, const Reply&)>;

    ControlServer(EventLoop& loop, const std::string& name, const Settings& settings, const Handler& handler);
    // Throws InputError if one of the config's groups does not exist.
    static void check_groups(const Settings& settings);

    static Json failure(const std::string& message, bool bad_input = false);
    static Json failure(const std::exception& error);

private:
    SocketServer server_;
    std::optional<SocketServer> read_server_;
};

}  // namespace idslb
