#pragma once

#include <optional>
#include <string>

#include "base/background.hpp"
#include "config/settings.hpp"

namespace idslb {

// Notices a full log disk, of which Suricata says nothing. It asks from another thread, because a
// network disk can hang.
class DiskWatch : Pinned {
public:
    DiskWatch(EventLoop& loop, const Settings& settings);
    ~DiskWatch() { asking_.abandon(); }

    std::string problem() const;  // empty if all is well

private:
    void ask();

    const Settings& settings_;
    std::optional<Nanoseconds> asked_at_;  // while there is no answer
    std::string problem_;
    Background asking_;
    EventLoop::Subscription timer_;
};

}  // namespace idslb
