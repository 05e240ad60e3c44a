#include "daemon/commands/control_server.hpp"

#include <fmt/core.h>
#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "api/protocol.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/unix_socket.hpp"

namespace idslb {
namespace {

constexpr int deepest_nesting = 8;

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

void handle(const ControlServer::Handler& handler, const std::string& line,
            const ControlServer::Reply& reply) {
    try {
        if (line.size() > max_request_bytes)
            throw InputError(fmt::format("the request is longer than {} bytes", max_request_bytes));
        handler(parse_request(line), reply);
    } catch (const Json::exception& error) {
        reply(ControlServer::failure(std::string("the request is malformed: ") + error.what(), true));
    } catch (const std::exception& error) {
        reply(ControlServer::failure(error));
    }
}

}  // namespace

void ControlServer::Reply::operator()(const Json& document) const {
    if (listener) listener(document);
    if (exchange) exchange->answer(to_text(document, -1));
}

void ControlServer::Reply::in_background(Background& background, std::function<Json()> make) const {
    const auto text = std::make_shared<std::string>();
    const auto fail = [reply = *this](const std::exception& error) { reply(failure(error)); };
    try {
        background.run_command([text, make = std::move(make)] { *text = to_text(make(), -1); },
                               [text, to = exchange] {
                                   if (to) to->answer(std::move(*text));
                               },
                               fail);
    } catch (const std::exception& error) {
        fail(error);
    }
}

ControlServer::ControlServer(EventLoop& loop, const std::string& path, const std::string& group,
                             const Handler& handler)
    : server_(loop, listen_unix(path, SOCK_STREAM), SocketServer::ending_before("\n"), max_request_bytes,
              [handler](const std::string& line, SocketServer::Exchange exchange) {
                  handle(handler, line, {exchange});
              }) {
    if (!group.empty()) open_to_group(path, group);
}

Json ControlServer::failure(const std::string& message, bool bad_input) {
    return {{"error", message}, {"bad_input", bad_input}};
}

Json ControlServer::failure(const std::exception& error) {
    return failure(error.what(), dynamic_cast<const InputError*>(&error) != nullptr);
}

}  // namespace idslb
