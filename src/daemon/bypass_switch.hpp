#pragma once

#include "base/background.hpp"
#include "base/fd.hpp"
#include "config/settings.hpp"

namespace idslb {

// Runs the operator's commands that take the wire round the appliance and back. A small child process
// waits on a pipe, and engages the switch if the appliance dies without having done so.
class BypassSwitch : Pinned {
public:
    // Make it early: the child starts as a copy of this process.
    BypassSwitch(EventLoop& loop, BypassSwitchSettings settings);
    ~BypassSwitch();

    // Once the ports forward. Does not wait, and acts only once.
    void release();
    // Before they stop. Does nothing unless release() came first.
    void engage();
    // Empty unless the release has failed.
    const std::string& problem() const { return problem_; }

    // Returns why it failed, which it has logged, or nothing.
    static std::string run(const std::vector<std::string>& command, std::string_view what);

private:
    void set_armed(bool armed) const;

    BypassSwitchSettings settings_;
    Fd to_guard_;
    pid_t guard_ = 0;
    bool is_released_ = false;
    std::string problem_;
    Background releasing_;
};

}  // namespace idslb
