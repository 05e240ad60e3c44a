#pragma once

#include <map>

#include "base/event_loop.hpp"
#include "base/fd.hpp"

namespace idslb {

// Reads one request from each client, and sends one answer. No client can make it wait.
class SocketServer : Pinned {
public:
    class Exchange {
    public:
        // Call one of these once, at any later time. Harmless if the client has left.
        void answer(std::string text) const { server_->answer(id_, std::move(text)); }
        Fd take_socket() const;

    private:
        friend SocketServer;
        Exchange(SocketServer& server, uint64_t id) : server_(&server), id_(id) {}

        SocketServer* server_;
        uint64_t id_;
    };
    // A request ends before `terminator`. One that is longer than `longest` comes cut short, but still
    // longer.
    using Handler = std::function<void(const std::string& request, Exchange)>;

    SocketServer(EventLoop& loop, Fd listener, std::string terminator, size_t longest, Handler handler);

private:
    struct Client {
        Fd socket;
        EventLoop::Subscription subscription{};
        std::string buffer{};  // the request, then the answer
        size_t sent = 0;
        Nanoseconds deadline = 0;
    };

    void accept_clients();
    void read_request(uint64_t id);
    void answer(uint64_t id, std::string text);
    void write_answer(uint64_t id);

    EventLoop& loop_;
    Handler handler_;
    std::string terminator_;
    size_t longest_;
    Fd listener_;
    EventLoop::Subscription listening_;
    EventLoop::Subscription expiring_;
    std::map<uint64_t, Client> clients_;
    uint64_t next_id_ = 0;
};

}  // namespace idslb
