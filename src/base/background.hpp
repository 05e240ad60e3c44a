#pragma once

#include <deque>
#include <exception>

#include "base/event_loop.hpp"

namespace idslb {

// Takes long work off the event loop, to a thread that starts with the first job. Jobs run one at a time, in
// the order that they came.
class Background : Pinned {
public:
    using Failure = std::function<void(const std::exception&)>;

    explicit Background(EventLoop& loop);
    ~Background();  // waits for the job that is running

    // `work` runs on the other thread, and then `done` on the loop. `failed` gets what either throws.
    void run(std::function<void()> work, std::function<void()> done, Failure failed);
    // The same for a client's command, which is refused with an exception if too many jobs wait.
    void run_command(std::function<void()> work, std::function<void()> done, Failure failed);

    // None of the present jobs calls back, and those that have yet to start never do.
    void cancel() { jobs_.clear(); }
    // Blocks until the other thread has nothing left to do.
    void wait();
    // Cancels, and leaves behind a job that may never end. That job must own all that it uses.
    void abandon();

private:
    struct Job {
        std::function<void()> done;
        Failure failed;
    };
    struct Thread;

    void conclude(const std::exception_ptr& error);

    EventLoop::Poster post_;
    std::deque<std::shared_ptr<Job>> jobs_;  // only the loop's thread touches them
    std::unique_ptr<Thread> thread_;
};

}  // namespace idslb
