#include "daemon/systemd.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/text.hpp"

namespace idslb {

namespace {

std::string_view variable(const char* name) {
    const char* value = getenv(name);
    return value != nullptr ? value : "";
}

}  // namespace

Systemd::Systemd(EventLoop& loop, std::function<void()> prove_life) {
    const std::string_view path = variable("NOTIFY_SOCKET");
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    if (path.empty() || path.size() >= sizeof address.sun_path) return;
    path.copy(address.sun_path, path.size());
    if (path[0] == '@') address.sun_path[0] = '\0';
    socket_ = Fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (connect(socket_.get(), reinterpret_cast<sockaddr*>(&address),
                static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size())) != 0)
        return;

    if (const auto limit = parse_number<uint64_t>(variable("WATCHDOG_USEC"))) {
        feeding_ = loop.every(std::max(*limit * microsecond / 4, millisecond),
                              [this, prove_life = std::move(prove_life)] {
                                  prove_life();
                                  notify("WATCHDOG=1");
                              });
    }
}

void Systemd::notify(std::string_view state) const {
    if (socket_) send(socket_.get(), state.data(), state.size(), MSG_NOSIGNAL);
}

}  // namespace idslb
