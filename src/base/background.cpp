#include "base/background.hpp"

#include <thread>
#include <utility>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

namespace idslb {

struct Background::Thread {
    boost::asio::thread_pool pool{1};
};

Background::Background(EventLoop& loop) : post_(loop.poster()) {}

Background::~Background() {
    cancel();
    wait();
}

void Background::run_command(std::function<void()> work, std::function<void()> done, Failure failed) {
    constexpr size_t max_jobs = 256;
    if (jobs_.size() >= max_jobs) throw std::runtime_error("too many commands are waiting. Try again later");
    run(std::move(work), std::move(done), std::move(failed));
}

void Background::run(std::function<void()> work, std::function<void()> done, Failure failed) {
    if (!thread_) thread_ = std::make_unique<Thread>();
    const std::weak_ptr job = jobs_.emplace_back(std::make_shared<Job>(std::move(done), std::move(failed)));
    boost::asio::post(thread_->pool, [this, job, post = post_, work = std::move(work)]() mutable {
        std::exception_ptr error;
        try {
            if (!job.expired()) work();
        } catch (const std::exception&) {
            error = std::current_exception();
        }
        work = nullptr;  // what it holds is let go before `done` runs
        post([this, job, error = std::move(error)] {
            // A job that is still there shows that this object is.
            if (!job.expired()) conclude(error);
        });
    });
}

void Background::conclude(const std::exception_ptr& error) {
    const std::shared_ptr<Job> job = std::move(jobs_.front());
    jobs_.pop_front();
    try {
        if (error) std::rethrow_exception(error);
        job->done();
    } catch (const std::exception& thrown) {
        job->failed(thrown);
    }
}

void Background::wait() {
    if (thread_) thread_->pool.join();
    thread_.reset();
}

void Background::abandon() {
    const bool is_busy = !jobs_.empty();
    cancel();
    if (is_busy && thread_) std::thread([thread = std::move(thread_)] { thread->pool.join(); }).detach();
}

}  // namespace idslb
