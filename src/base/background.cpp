#include "base/background.hpp"

namespace idslb {

void Background::run_command(std::function<void()> work, std::function<void()> done, Failure failed) {
    constexpr size_t max_jobs = 256;
    if (jobs_.size() >= max_jobs) throw std::runtime_error("too many commands are waiting. Try again later");
    run(std::move(work), std::move(done), std::move(failed));
}

void Background::run(std::function<void()> work, std::function<void()> done, Failure failed) {
    jobs_.push_back({std::move(work), std::move(done), std::move(failed)});
    if (!checking_) checking_ = loop_.every(millisecond, [this] { check(); });
}

void Background::check() {
    if (!running_.valid()) running_ = std::async(std::launch::async, jobs_.front().work);
    if (running_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    if (jobs_.empty()) checking_.reset();
    try {
        running_.get();
        job.done();
    } catch (const std::exception& error) {
        job.failed(error);
    }
}

}  // namespace idslb
