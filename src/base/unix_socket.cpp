#include "base/unix_socket.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cstring>

#include "base/error.hpp"

namespace idslb {
namespace {

sockaddr_un address_of(const std::string& path) {
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    if (path.size() >= sizeof address.sun_path) throw InputError("the socket path is too long: " + path);
    path.copy(address.sun_path, path.size());
    return address;
}

// Without CMSG_SPACE's padding, so that the kernel closes any further descriptors that a client sends.
constexpr size_t room_for_a_file = CMSG_LEN(sizeof(int));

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

ssize_t send_with_file(const Fd& socket, std::string_view bytes, const Fd& file) {
    iovec data{const_cast<char*>(bytes.data()), bytes.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    const int number = file.get();
    auto* header = reinterpret_cast<cmsghdr*>(control.data());
    header->cmsg_len = room_for_a_file;
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), &number, sizeof number);
    const msghdr message{nullptr, 0, &data, 1, control.data(), file ? control.size() : 0, 0};
    return ::sendmsg(socket.get(), &message, MSG_NOSIGNAL);
}

ssize_t receive_with_file(const Fd& socket, std::span<char> buffer, Fd& file) {
    iovec data{buffer.data(), buffer.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    msghdr message{nullptr, 0, &data, 1, control.data(), room_for_a_file, 0};
    const ssize_t size = ::recvmsg(socket.get(), &message, MSG_CMSG_CLOEXEC);
    const cmsghdr* header = size >= 0 ? CMSG_FIRSTHDR(&message) : nullptr;
    if (header == nullptr || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS) return size;
    int number = -1;
    std::memcpy(&number, CMSG_DATA(header), sizeof number);
    file = Fd(number);
    return size;
}

}  // namespace idslb
