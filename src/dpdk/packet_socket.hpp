#pragma once

#include <linux/if_packet.h>
#include <sys/socket.h>

#include "base/error.hpp"
#include "base/fd.hpp"

namespace idslb {

// It receives nothing until it is bound to a protocol. An OffloadHeader precedes each frame, both ways.
class PacketSocket {
public:
    explicit PacketSocket(std::string device)
        : device_(std::move(device)), fd_(::socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
        if (!fd_) throw_errno("cannot open a packet socket on " + device_);
        set(SOL_PACKET, PACKET_VNET_HDR, 1);
    }

    int get() const { return fd_.get(); }

    template <typename Value>
    void set(int level, int option, const Value& value) const {
        if (setsockopt(get(), level, option, &value, sizeof value) != 0)
            throw_errno("cannot set up a packet socket on " + device_);
    }

    // To go past the system's limit takes a capability that a container may lack.
    void set_buffer_size(int forcing_option, int option, int size) const {
        if (setsockopt(get(), SOL_SOCKET, forcing_option, &size, sizeof size) != 0)
            set(SOL_SOCKET, option, size);
    }

    void bind(int interface, uint16_t protocol) const {
        sockaddr_ll address{};
        address.sll_family = AF_PACKET;
        address.sll_protocol = htobe16(protocol);
        address.sll_ifindex = interface;
        if (::bind(get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
            throw_errno("cannot bind to " + device_);
    }

    // The kernel unbinds the sockets of an interface that it deletes.
    bool is_bound() const {
        sockaddr_ll address{};
        socklen_t size = sizeof address;
        return getsockname(get(), reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
               address.sll_ifindex > 0;
    }

private:
    std::string device_;
    Fd fd_;
};

}  // namespace idslb
