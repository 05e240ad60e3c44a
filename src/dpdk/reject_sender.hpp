#pragma once

#include <span>
#include <string>

#include "base/fd.hpp"

namespace idslb {

// Sends the resets and ICMP errors of a sensor that only listens, by a kernel interface. It never waits.
// They are rare, so it looks the interface up each time, and follows one that is replaced.
class RejectSender {
public:
    RejectSender();

    // `frame` is as the far end would have sent it. Returns whether the kernel took it.
    bool send(const std::string& device, std::span<uint8_t> frame, size_t ip_offset) const;

private:
    bool send_frame(int interface, std::span<const uint8_t> frame) const;
    bool send_ipv4(int interface, std::span<const uint8_t> packet) const;
    bool send_ipv6(int interface, std::span<const uint8_t> packet) const;

    Fd frames_;
    Fd ipv4_;
    Fd ipv6_;
};

}  // namespace idslb
