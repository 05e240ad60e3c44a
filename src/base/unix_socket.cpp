#include "base/unix_socket.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/error.hpp"

namespace idslb {
namespace {

sockaddr_un address_of(const std::string& path) {
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    if (path.size() >= sizeof address.sun_path) throw InputError("the socket path is too long: " + path);
    path.copy(address.sun_path, path.size());
    return address;
}

}  // namespace

Fd listen_unix(const std::string& path, int type) {
    const sockaddr_un address = address_of(path);
    Fd listener(::socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    ::unlink(path.c_str());
    if (!listener ||
        ::bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        ::fchmodat(AT_FDCWD, path.c_str(), 0600, AT_SYMLINK_NOFOLLOW) != 0 ||
        ::listen(listener.get(), 128) != 0) {
        throw_errno("cannot listen on " + path);
    }
    return listener;
}

Fd connect_unix(const std::string& path, int type, unsigned timeout_seconds) {
    const sockaddr_un address = address_of(path);
    Fd connection(::socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
    if (!connection) return {};
    const timeval timeout{.tv_sec = timeout_seconds, .tv_usec = 0};
    setsockopt(connection.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    if (::connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
        return {};
    return connection;
}

}  // namespace idslb
