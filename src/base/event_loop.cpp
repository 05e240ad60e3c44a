#include "base/event_loop.hpp"

#include <fcntl.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

namespace idslb {
namespace {

namespace asio = boost::asio;
using Handler = std::function<void(const boost::system::error_code&)>;

// `wait` starts one wait on the Asio object that it owns.
struct Repeater {
    std::function<void(Handler)> wait;
    EventLoop::Callback callback;
};

void arm(const std::shared_ptr<Repeater>& repeater) {
    repeater->wait([weak = std::weak_ptr(repeater)](const boost::system::error_code& error) {
        const auto alive = weak.lock();
        if (error || !alive) return;
        arm(alive);
        alive->callback();
    });
}

EventLoop::Subscription repeat(std::function<void(Handler)> wait, EventLoop::Callback callback) {
    auto repeater = std::make_shared<Repeater>(std::move(wait), std::move(callback));
    arm(repeater);
    return repeater;
}

EventLoop::Subscription watch(asio::io_context& io, int fd, asio::posix::stream_descriptor::wait_type event,
                              EventLoop::Callback callback) {
    const auto descriptor =
        std::make_shared<asio::posix::stream_descriptor>(io, fcntl(fd, F_DUPFD_CLOEXEC, 0));
    return repeat([descriptor, event](Handler handler) { descriptor->async_wait(event, std::move(handler)); },
                  std::move(callback));
}

}  // namespace

struct EventLoop::Context {
    asio::io_context io{1};
};

EventLoop::EventLoop() : context_(std::make_shared<Context>()) {}

EventLoop::~EventLoop() = default;

EventLoop::Subscription EventLoop::when_readable(int fd, Callback callback) {
    return watch(context_->io, fd, asio::posix::stream_descriptor::wait_read, std::move(callback));
}

EventLoop::Subscription EventLoop::when_writable(int fd, Callback callback) {
    return watch(context_->io, fd, asio::posix::stream_descriptor::wait_write, std::move(callback));
}

EventLoop::Subscription EventLoop::on_signal(int signal, Callback callback) {
    const auto signals = std::make_shared<asio::signal_set>(context_->io, signal);
    return repeat(
        [signals](Handler handler) {
            signals->async_wait(
                [then = std::move(handler)](const boost::system::error_code& error, int) { then(error); });
        },
        std::move(callback));
}

EventLoop::Subscription EventLoop::every(Nanoseconds interval, Callback callback) {
    const auto timer = std::make_shared<asio::steady_timer>(context_->io);
    return repeat(
        [timer, interval](Handler handler) {
            timer->expires_after(std::chrono::nanoseconds(interval));
            timer->async_wait(std::move(handler));
        },
        std::move(callback));
}

EventLoop::Poster EventLoop::poster() const {
    return [weak = std::weak_ptr(context_)](Callback callback) {
        if (const auto context = weak.lock()) asio::post(context->io, std::move(callback));
    };
}

bool EventLoop::run_until(const std::function<bool()>& done, Nanoseconds timeout, Nanoseconds check) {
    const Nanoseconds start = monotonic_time();
    while (!done()) {
        if (monotonic_time() - start >= timeout) return false;
        context_->io.restart();
        context_->io.run_one_for(std::chrono::nanoseconds(check));
    }
    return true;
}

}  // namespace idslb
