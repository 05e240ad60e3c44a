#pragma once

#include <deque>
#include <future>

#include "base/event_loop.hpp"

namespace idslb {

// Takes long work off the event loop. Jobs run one at a time, in the order that they came.
class Background : Pinned {
public:
    using Failure = std::function<void(const std::exception&)>;

    explicit Background(EventLoop& loop) : loop_(loop) {}

    // `work` runs on another thread, and then `done` on the loop. `failed` gets what either throws.
    void run(std::function<void()> work, std::function<void()> done, Failure failed);
    // The same for a client's command, which is refused with an exception if too many jobs wait.
    void run_command(std::function<void()> work, std::function<void()> done, Failure failed);
    // No job's `done` is called from now on.
    void stop() { checking_.reset(); }

private:
    struct Job {
        std::function<void()> work;
        std::function<void()> done;
        Failure failed;
    };

    void check();

    EventLoop& loop_;
    std::deque<Job> jobs_;
    std::future<void> running_;
    EventLoop::Subscription checking_;
};

}  // namespace idslb
