#pragma once

#include <map>
#include <string>

#include "base/fd.hpp"
#include "control/event_loop.hpp"
#include "control/json_fwd.hpp"

namespace idslb {

// Serves the control socket; see protocol.hpp. No client can make it wait.
class ControlServer : Pinned {
public:
    // Call once, at any later time. Harmless if the client has left.
    using Reply = std::function<void(const Json&)>;
    // May throw instead of replying; an InputError blames the request.
    using Handler = std::function<void(const Json& request, const Reply&)>;

    ControlServer(EventLoop& loop, const std::string& path, const std::string& group, Handler handler);

    static Json failure(const std::string& message, bool bad_input = false);

private:
    struct Client {
        Fd socket;
        EventLoop::Subscription subscription{};
        std::string buffer{};  // the request, then the reply
        size_t sent = 0;
        Nanoseconds deadline = 0;
    };

    void accept_clients();
    void read_request(uint64_t id);
    void handle(uint64_t id, const std::string& line);
    void reply(uint64_t id, const Json& document);
    void write_reply(uint64_t id);

    EventLoop& loop_;
    Handler handler_;
    Fd listener_;
    EventLoop::Subscription listening_;
    EventLoop::Subscription expiring_;
    std::map<uint64_t, Client> clients_;
    uint64_t next_id_ = 0;
};

}  // namespace idslb
