#pragma once

#include "base/event_loop.hpp"
#include "base/fd.hpp"

namespace idslb {

// Tells systemd that we run, and feeds its watchdog. Does nothing under any other parent.
class Systemd : Pinned {
public:
    // The watchdog is fed each time that `prove_life` returns.
    Systemd(EventLoop& loop, std::function<void()> prove_life);

    void notify(std::string_view state) const;

private:
    Fd socket_;
    EventLoop::Subscription feeding_;
};

}  // namespace idslb
