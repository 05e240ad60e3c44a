#include "daemon/bypass_switch.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>

#include "base/child.hpp"
#include "base/error.hpp"
#include "base/log.hpp"

namespace idslb {
namespace {

// In a session of its own, so that Ctrl-C does not reach it, and with none of the appliance's locks.
[[noreturn]] void guard_switch(int pipe, const std::vector<char*>& engage) {
    setsid();
    dup2(pipe, STDIN_FILENO);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, SIG_IGN);
    char armed = 0;
    while (TEMP_FAILURE_RETRY(read(STDIN_FILENO, &armed, 1)) == 1) {
    }
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) std::signal(number, SIG_DFL);
    if (armed != 0) execvp(engage.front(), engage.data());
    _exit(armed);
}

}  // namespace

BypassSwitch::BypassSwitch(EventLoop& loop, BypassSwitchSettings settings)
    : settings_(std::move(settings)), releasing_(loop) {
    if (settings_.engage.empty()) return;
    std::vector<char*> engage(settings_.engage.size() + 1);
    std::ranges::transform(settings_.engage, engage.begin(), [](std::string& word) { return word.data(); });
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot guard the bypass switch");
    const Fd reading(ends[0]);
    to_guard_ = Fd(ends[1]);
    guard_ = fork();
    if (guard_ < 0) throw_errno("cannot guard the bypass switch");
    if (guard_ == 0) guard_switch(reading.get(), engage);
}

BypassSwitch::~BypassSwitch() {
    to_guard_ = {};
    if (guard_ > 0) waitpid(guard_, nullptr, is_released_ ? WNOHANG : 0);
}

void BypassSwitch::set_armed(bool armed) const {
    const char word = armed ? 1 : 0;
    if (write(to_guard_.get(), &word, 1) != 1 && armed)
        log::warning("a crash would not engage the bypass switch: its guard process is gone");
}

std::string BypassSwitch::run(const std::vector<std::string>& command, std::string_view what) {
    if (output_of(command, 10 * second)) {
        log::info("the bypass switch is {}", what);
        return "";
    }
    std::string problem =
        fmt::format("the bypass switch may not be {}: {} could not start, failed, or took over 10 s", what,
                    command.front());
    log::warning("{}", problem);
    return problem;
}

void BypassSwitch::release() {
    if (settings_.release.empty() || is_released_) return;
    is_released_ = true;
    set_armed(true);
    const auto problem = std::make_shared<std::string>();
    releasing_.run([problem, command = settings_.release] { *problem = run(command, "released"); },
                   [this, problem] { problem_ = *problem; },
                   [this](const std::exception& error) { problem_ = error.what(); });
}

void BypassSwitch::engage() {
    if (!is_released_) return;
    is_released_ = false;
    releasing_.wait();
    releasing_.cancel();
    problem_.clear();
    run(settings_.engage, "engaged");
    set_armed(false);
}

}  // namespace idslb
