#include "api/client.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api/protocol.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/unix_socket.hpp"

namespace idslb {

Fd send_request(const std::string& name, const Json& request, unsigned timeout_seconds, const Fd& file) {
    const std::string line = to_text(request, -1);
    if (line.size() > max_request_bytes)
        throw InputError(fmt::format("the request is longer than {} bytes", max_request_bytes));
    Fd socket = connect_unix(control_socket_path(name), SOCK_STREAM, timeout_seconds);
    if (!socket && errno == EACCES) {
        socket = connect_unix(read_socket_path(name), SOCK_STREAM, timeout_seconds);
        if (!socket)
            throw std::runtime_error(
                "permission denied. Use sudo, or join the appliance's control.group or control.read_group");
    }
    if (!socket)
        throw NoAppliance(fmt::format(
            "no appliance named \"{}\" is running. Start it, or name another with --name or --config", name));
    if (send_with_file(socket, line, file) != std::ssize(line)) throw_errno("cannot send the request");

    return socket;
}

Json ask_appliance(const std::string& name, const Json& request, unsigned timeout_seconds) {
    return read_reply(send_request(name, request, timeout_seconds), timeout_seconds);
}

Json read_reply(const Fd& socket, unsigned timeout_seconds) {
    std::string text;
    std::array<char, 65536> block{};
    ssize_t size = 0;
    // A socket with a timeout is never restarted after a signal.
    while ((size = TEMP_FAILURE_RETRY(recv(socket.get(), block.data(), block.size(), 0))) > 0)
        text.append(block.data(), static_cast<size_t>(size));
    if (size < 0 && errno == EAGAIN)
        throw std::runtime_error(fmt::format("the appliance did not answer in {} s", timeout_seconds));
    Json reply = Json::parse(text, nullptr, false);
    if (!reply.is_object()) throw std::runtime_error("the appliance stopped before it had answered");
    if (!reply.contains("error")) return reply;
    if (reply.value("bad_input", false)) throw InputError(reply["error"].get<std::string>());
    throw std::runtime_error(reply["error"].get<std::string>());
}

}  // namespace idslb
