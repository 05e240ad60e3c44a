#include "daemon/commands/control_server.hpp"

#include <fmt/core.h>
#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "api/protocol.hpp"
#include "api/read_only.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/unix_socket.hpp"
#include "config/settings.hpp"

namespace idslb {
namespace {

constexpr int deepest_nesting = 8;

// Far fewer than the scans and jobs that may wait, so that readers leave room for an operator's command.
constexpr size_t max_readers = 32;

std::optional<gid_t> group_id(const char* setting, const std::string& name) {
    if (name.empty()) return std::nullopt;
    const group* found = getgrnam(name.c_str());
    if (found == nullptr)
        throw InputError(
            fmt::format("{0} \"{1}\" does not exist. Make it with: groupadd --system {1}", setting, name));
    return found->gr_gid;
}

Fd listen_for_group(const std::string& path, std::optional<gid_t> group) {
    Fd listener = listen_unix(path, SOCK_STREAM);
    if (group && (chown(path.c_str(), 0, *group) != 0 || chmod(path.c_str(), 0660) != 0))
        throw_errno("cannot open " + path + " to its group");
    return listener;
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

SocketServer::Handler line_handler(ControlServer::Handler handler) {
    return [handler = std::move(handler)](const std::string& line, SocketServer::Exchange exchange) {
        handle(handler, line, {exchange});
    };
}

ControlServer::Handler only_looking(ControlServer::Handler handler) {
    return [handler = std::move(handler)](const Json& request, const ControlServer::Reply& reply) {
        if (!is_read_only(request.at("command").get<std::string>()))
            throw std::runtime_error(
                "permission denied: control.read_group may only look. Use sudo, or join control.group");
        handler(request, reply);
    };
}

}  // namespace

void ControlServer::Reply::operator()(const Json& document) const {
    if (listener) listener(document);
    if (!exchange) return;
    const auto send = [to = *exchange, text = to_text(document, -1)]() { to.answer(text); };
    delay ? delay(send) : send();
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

ControlServer::ControlServer(EventLoop& loop, const std::string& name, const Settings& settings,
                             const Handler& handler)
    : server_(loop,
              listen_for_group(control_socket_path(name), group_id("control.group", settings.control_group)),
              SocketServer::ending_before("\n"), max_request_bytes, line_handler(handler)) {
    const auto readers = group_id("control.read_group", settings.read_group);
    if (!readers) return;
    read_server_.emplace(loop, listen_for_group(read_socket_path(name), readers),
                         SocketServer::ending_before("\n"), max_request_bytes,
                         line_handler(only_looking(handler)), max_readers);
}

void ControlServer::check_groups(const Settings& settings) {
    group_id("control.group", settings.control_group);
    group_id("control.read_group", settings.read_group);
}

Json ControlServer::failure(const std::string& message, bool bad_input) {
    return {{"error", message}, {"bad_input", bad_input}};
}

Json ControlServer::failure(const std::exception& error) {
    return failure(error.what(), dynamic_cast<const InputError*>(&error) != nullptr);
}

}  // namespace idslb
