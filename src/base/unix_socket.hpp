#pragma once

#include <span>
#include <string>

#include "base/fd.hpp"

namespace idslb {

// Non-blocking, and open to its owner alone. `type` is SOCK_STREAM or SOCK_SEQPACKET.
Fd listen_unix(const std::string& path, int type);

// Blocking, with a time limit on each call. An empty Fd, with errno set, if nobody listens.
Fd connect_unix(const std::string& path, int type, unsigned timeout_seconds);

// As send() and recv(), with a descriptor beside the bytes. An empty one is not sent, and `file` stays as it
// is if none comes.
ssize_t send_with_file(const Fd& socket, std::string_view bytes, const Fd& file);
ssize_t receive_with_file(const Fd& socket, std::span<char> buffer, Fd& file);

}  // namespace idslb
