#pragma once

#include <string>

#include "base/fd.hpp"

namespace idslb {

// Non-blocking, and open to its owner alone. `type` is SOCK_STREAM or SOCK_SEQPACKET.
Fd listen_unix(const std::string& path, int type);

// Blocking, with a time limit on each call. An empty Fd, with errno set, if nobody listens.
Fd connect_unix(const std::string& path, int type, unsigned timeout_seconds);

}  // namespace idslb
