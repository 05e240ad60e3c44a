#include "base/socket_server.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "base/unix_socket.hpp"

namespace idslb {

namespace {

constexpr size_t max_slow_clients = 64;  // that have yet to send a request or to read an answer
constexpr Nanoseconds patience = 5 * second;
constexpr Nanoseconds idle_limit = 24 * second * 3600;  // between requests
constexpr Nanoseconds never = UINT64_MAX;

}  // namespace

SocketServer::Framing SocketServer::ending_before(std::string terminator) {
    return [terminator = std::move(terminator)](const std::string& text) { return text.find(terminator); };
}

SocketServer::SocketServer(EventLoop& loop, Fd listener, Framing framing, size_t longest, Handler handler,
                           size_t max_clients)
    : loop_(loop),
      handler_(std::move(handler)),
      framing_(std::move(framing)),
      longest_(longest),
      max_clients_(max_clients),
      listener_(std::move(listener)),
      expiring_(loop.every(second, [this] {
          std::erase_if(clients_,
                        [now = monotonic_time()](const auto& entry) { return entry.second.deadline < now; });
          listen_if_there_is_room();
      })) {
    listen_if_there_is_room();
}

// Further clients wait in the kernel's queue, and none of their requests is carried out meanwhile.
void SocketServer::listen_if_there_is_room() {
    if (clients_.size() >= max_clients_) {
        listening_.reset();
    } else if (!listening_) {
        listening_ = loop_.when_readable(listener_.get(), [this] { accept_clients(); });
    }
}

void SocketServer::accept_clients() {
    for (size_t taken = 0; taken < max_slow_clients && clients_.size() < max_clients_; ++taken) {
        Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
        if (!socket) return;
        evict_slowest();
        const uint64_t id = next_id_++;
        Client& client = clients_.emplace(id, Client{std::move(socket)}).first->second;
        client.deadline = monotonic_time() + patience;
        client.subscription = loop_.when_readable(client.socket.get(), [this, id] { read_request(id); });
        read_request(id);  // so that in a burst of clients, none that has sent its request counts as slow
    }
    listen_if_there_is_room();
}

// Only if there are too many that we wait for, so that idle connections cannot lock an operator out.
void SocketServer::evict_slowest() {
    const auto deadline_of = [](const auto& entry) { return entry.second.deadline; };
    const size_t being_served = std::ranges::count(clients_, never, deadline_of);
    if (clients_.size() - being_served >= max_slow_clients)
        clients_.erase(std::ranges::min_element(clients_, {}, deadline_of));
}

void SocketServer::read_request(uint64_t id) {
    Client& client = clients_.at(id);
    ssize_t size = 1;
    while (size > 0 && client.buffer.size() <= longest_ && framing_(client.buffer) == std::string::npos) {
        std::array<char, 16384> block{};
        size = receive_with_file(client.socket, block, client.file);
        if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
        if (size > 0) client.buffer.append(block.data(), static_cast<size_t>(size));
    }
    client.subscription.reset();
    client.deadline = never;
    handler_(client.buffer.substr(0, framing_(client.buffer)), {*this, id});
}

Fd SocketServer::Exchange::take_socket() const {
    const auto node = server_->clients_.extract(id_);
    return node ? std::move(node.mapped().socket) : Fd();
}

Fd SocketServer::Exchange::take_file() const {
    const auto found = server_->clients_.find(id_);
    return found != server_->clients_.end() ? std::move(found->second.file) : Fd();
}

std::optional<ucred> SocketServer::Exchange::sender() const {
    const auto found = server_->clients_.find(id_);
    ucred peer{};
    socklen_t size = sizeof peer;
    if (found == server_->clients_.end() ||
        getsockopt(found->second.socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return std::nullopt;
    return peer;
}

void SocketServer::answer(uint64_t id, std::string text, bool stays) {
    const auto found = clients_.find(id);
    if (found == clients_.end()) return;
    Client& client = found->second;
    client.buffer = std::move(text);
    client.stays = stays;
    client.deadline = monotonic_time() + patience;
    client.subscription = loop_.when_writable(client.socket.get(), [this, id] { write_answer(id); });
    write_answer(id);
}

void SocketServer::write_answer(uint64_t id) {
    Client& client = clients_.at(id);
    while (client.sent < client.buffer.size()) {
        const ssize_t size = send(client.socket.get(), &client.buffer[client.sent],
                                  client.buffer.size() - client.sent, MSG_NOSIGNAL);
        if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
        if (size < 0) break;
        client.sent += static_cast<size_t>(size);
    }
    if (!client.stays || client.sent < client.buffer.size()) return void(clients_.erase(id));
    client.buffer.clear();
    client.sent = 0;
    client.deadline = monotonic_time() + idle_limit;
    client.subscription = loop_.when_readable(client.socket.get(), [this, id] { read_request(id); });
}

}  // namespace idslb
