#pragma once

#include <functional>
#include <memory>

#include "base/clock.hpp"
#include "base/pinned.hpp"

namespace idslb {

// The control thread's loop. Boost.Asio stays behind this header, which keeps builds short.
class EventLoop : Pinned {
public:
    using Callback = std::function<void()>;

    // Dropping it cancels the callback, also from inside that callback.
    using Subscription = std::shared_ptr<void>;

    EventLoop();
    ~EventLoop();

    // Each calls back again and again. The descriptor stays the caller's, and is read or written
    // until it would block.
    [[nodiscard]] Subscription when_readable(int fd, Callback callback);
    [[nodiscard]] Subscription when_writable(int fd, Callback callback);
    [[nodiscard]] Subscription on_signal(int signal, Callback callback);
    [[nodiscard]] Subscription every(Nanoseconds interval, Callback callback);

    // Gives a function by which any thread can have a callback run on the loop. It may outlive the loop.
    using Poster = std::function<void(Callback)>;
    Poster poster() const;

    // Runs callbacks until `done`, which is asked after each and at least every `check`.
    // Returns false at the timeout. An exception from a callback passes through.
    bool run_until(const std::function<bool()>& done, Nanoseconds timeout = UINT64_MAX,
                   Nanoseconds check = 50 * millisecond);

private:
    struct Context;
    std::shared_ptr<Context> context_;
};

}  // namespace idslb
