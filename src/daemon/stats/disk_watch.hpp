#pragma once

#include <future>
#include <string>
#include <vector>

#include "base/clock.hpp"

namespace idslb {

// Notices a full log disk, of which Suricata says nothing. It asks from another thread, because a
// network disk can hang.
class DiskWatch {
public:
    // Call several times a second. Empty if all is well.
    std::string problem(const std::vector<std::string>& folders);

private:
    std::future<std::string> answer_;
    Nanoseconds asked_at_ = 0;
    std::string problem_;
};

}  // namespace idslb
