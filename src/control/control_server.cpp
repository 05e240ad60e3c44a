#include "control/control_server.hpp"

#include <fmt/core.h>
#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/error.hpp"
#include "base/unix_socket.hpp"
#include "control/json.hpp"
#include "control/protocol.hpp"

namespace idslb {
namespace {

constexpr size_t most_clients = 64;
constexpr int deepest_nesting = 8;
constexpr Nanoseconds patience = 5 * second;
constexpr Nanoseconds never = UINT64_MAX;

void open_to_group(const std::string& path, const std::string& name) {
    const group* found = getgrnam(name.c_str());
    if (found == nullptr)
        throw InputError(
            fmt::format("control.group \"{0}\" does not exist. Make it with: groupadd --system {0}", name));
    if (chown(path.c_str(), 0, found->gr_gid) != 0 || chmod(path.c_str(), 0660) != 0)
        throw_errno("cannot open " + path + " to its group");
}

Json parse_request(const std::string& line) {
    const auto limit_depth = [](int depth, Json::parse_event_t, Json&) {
        if (depth > deepest_nesting)
            throw InputError(fmt::format("the request nests deeper than {} levels", deepest_nesting));
        return true;
    };
    Json request = Json::parse(line, limit_depth, false);
    if (!request.is_object() || !request.contains("command") || !request["command"].is_string()) {
        throw InputError(R"(a request is one line of JSON, such as {"command": "status"})");
    }
    return request;
}

}  // namespace

ControlServer::ControlServer(EventLoop& loop, const std::string& path, const std::string& group,
                             Handler handler)
    : loop_(loop),
      handler_(std::move(handler)),
      listener_(listen_unix(path, SOCK_STREAM)),
      listening_(loop.when_readable(listener_.get(), [this] { accept_clients(); })),
      expiring_(loop.every(second, [this] {
          std::erase_if(clients_,
                        [now = monotonic_time()](const auto& entry) { return entry.second.deadline < now; });
      })) {
    if (!group.empty()) open_to_group(path, group);
}

Json ControlServer::failure(const std::string& message, bool bad_input) {
    return {{"error", message}, {"bad_input", bad_input}};
}

void ControlServer::accept_clients() {
    for (size_t taken = 0; taken < most_clients; ++taken) {
        Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
        if (!socket) return;
        // The slowest gives way, so that idle connections cannot lock an operator out.
        if (clients_.size() == most_clients) {
            clients_.erase(std::ranges::min_element(clients_, {},
                                                    [](const auto& entry) { return entry.second.deadline; }));
        }
        const uint64_t id = next_id_++;
        Client& client = clients_.emplace(id, Client{std::move(socket)}).first->second;
        client.deadline = monotonic_time() + patience;
        client.subscription = loop_.when_readable(client.socket.get(), [this, id] { read_request(id); });
    }
}

void ControlServer::read_request(uint64_t id) {
    Client& client = clients_.at(id);
    ssize_t size = 1;
    while (size > 0 && client.buffer.size() <= max_request_bytes &&
           client.buffer.find('\n') == std::string::npos) {
        std::array<char, 16384> block{};
        size = recv(client.socket.get(), block.data(), block.size(), 0);
        if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
        if (size > 0) client.buffer.append(block.data(), static_cast<size_t>(size));
    }
    client.subscription.reset();
    client.deadline = never;
    handle(id, client.buffer.substr(0, client.buffer.find('\n')));
}

void ControlServer::handle(uint64_t id, const std::string& line) {
    try {
        if (line.size() > max_request_bytes)
            throw InputError(fmt::format("the request is longer than {} bytes", max_request_bytes));
        handler_(parse_request(line), [this, id](const Json& document) { reply(id, document); });
    } catch (const InputError& error) {
        reply(id, failure(error.what(), true));
    } catch (const Json::exception& error) {
        reply(id, failure(std::string("the request is malformed: ") + error.what(), true));
    } catch (const std::exception& error) {
        reply(id, failure(error.what()));
    }
}

void ControlServer::reply(uint64_t id, const Json& document) {
    const auto found = clients_.find(id);
    if (found == clients_.end()) return;
    Client& client = found->second;
    client.buffer = to_text(document, -1);
    client.deadline = monotonic_time() + patience;
    client.subscription = loop_.when_writable(client.socket.get(), [this, id] { write_reply(id); });
    write_reply(id);
}

void ControlServer::write_reply(uint64_t id) {
    Client& client = clients_.at(id);
    while (client.sent < client.buffer.size()) {
        const ssize_t size = send(client.socket.get(), &client.buffer[client.sent],
                                  client.buffer.size() - client.sent, MSG_NOSIGNAL);
        if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
        if (size < 0) break;
        client.sent += static_cast<size_t>(size);
    }
    clients_.erase(id);
}

}  // namespace idslb
