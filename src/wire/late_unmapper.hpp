#pragma once

#include <sys/types.h>

#include <cstddef>
#include <vector>

#include "base/fd.hpp"
#include "base/pinned.hpp"

namespace idslb {

// The kernel frees a dying process's memory before it closes its sockets, and so before it ends the tables
// that the process owns. That takes over 100 ms for each GiB. This is a second process in the same memory,
// which waits for our death. Being the last to use the memory, it is the one that frees it.
class LateUnmapper : Pinned {
public:
    // The process has no descriptor of ours but `lock`, which it keeps until the memory is free.
    explicit LateUnmapper(int lock);
    ~LateUnmapper();

private:
    std::vector<std::byte> stack_;
    Fd socket_;
    pid_t pid_ = 0;
};

}  // namespace idslb
