#pragma once

#include <sys/socket.h>

#include <map>
#include <optional>

#include "base/event_loop.hpp"
#include "base/fd.hpp"

namespace idslb {

// Reads a request from each client, and sends an answer. No client can make it wait.
// A client whose request is being served always stays until its answer.
class SocketServer : Pinned {
public:
    class Exchange {
    public:
        // Call one of these once, at any later time. Harmless if the client has left.
        void answer(std::string text) const { server_->answer(id_, std::move(text), false); }
        void answer_and_await_more(std::string text) const { server_->answer(id_, std::move(text), true); }
        Fd take_socket() const;

        std::optional<ucred> sender() const;
        Fd take_file() const;  // the descriptor that came with the request, if any

    private:
        friend SocketServer;
        Exchange(SocketServer& server, uint64_t id) : server_(&server), id_(id) {}

        SocketServer* server_;
        uint64_t id_;
    };
    // Gives the size of the request in what has come so far, or npos if that is not whole yet.
    using Framing = std::function<size_t(const std::string&)>;
    static Framing ending_before(std::string terminator);
    // A request that is longer than `longest` comes cut short, but still longer.
    using Handler = std::function<void(const std::string& request, Exchange)>;

    // `max_clients` counts those that are being served too.
    SocketServer(EventLoop& loop, Fd listener, Framing framing, size_t longest, Handler handler,
                 size_t max_clients = usual_max_clients);
    static constexpr size_t usual_max_clients = 384;

private:
    struct Client {
        Fd socket;
        EventLoop::Subscription subscription{};
        std::string buffer{};  // the request, then the answer
        size_t sent = 0;
        Nanoseconds deadline = 0;
        bool stays = false;
        Fd file{};
    };

    void listen_if_there_is_room();
    void accept_clients();
    void evict_slowest();
    void read_request(uint64_t id);
    void answer(uint64_t id, std::string text, bool stays);
    void write_answer(uint64_t id);

    EventLoop& loop_;
    Handler handler_;
    Framing framing_;
    size_t longest_;
    size_t max_clients_;
    Fd listener_;
    EventLoop::Subscription listening_;
    EventLoop::Subscription expiring_;
    std::map<uint64_t, Client> clients_;
    uint64_t next_id_ = 0;
};

}  // namespace idslb
