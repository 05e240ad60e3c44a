#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>

#include "base/pinned.hpp"

namespace idslb {

// A process that the appliance has started. It is killed if it outlives this object.
class WorkerProcess : Pinned {
public:
    virtual ~WorkerProcess() = default;

    // Whether `pid` is this process or a child of it.
    virtual bool includes(pid_t pid) const = 0;
    virtual void signal(int number) = 0;

    // Reaps it, if it has exited.
    virtual bool has_exited() = 0;
    virtual bool exited_cleanly() const = 0;
    // How it ended, with the errors that it printed.
    virtual std::string describe_exit() const = 0;

    virtual std::string socket_path() const = 0;
    // Makes `path` lead to its command socket.
    virtual void name_socket(const std::string& path) const = 0;
};

// Starts a process for an instance, or throws. `on_exit` is called from the event loop once it has exited.
using Launcher =
    std::function<std::unique_ptr<WorkerProcess>(unsigned instance, std::function<void()> on_exit)>;

}  // namespace idslb
