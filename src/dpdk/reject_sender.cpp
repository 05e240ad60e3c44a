#include "dpdk/reject_sender.hpp"

#include <linux/if_packet.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>

#include "packet/bytes.hpp"

namespace idslb {
namespace {

constexpr int raw_socket = SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK;

template <typename Address>
bool send_to(const Fd& socket, std::span<const uint8_t> bytes, const Address& address) {
    return sendto(socket.get(), bytes.data(), bytes.size(), 0, reinterpret_cast<const sockaddr*>(&address),
                  sizeof address) >= 0;
}

bool bind_to_interface(const Fd& socket, int interface) {
    return setsockopt(socket.get(), SOL_SOCKET, SO_BINDTOIFINDEX, &interface, sizeof interface) == 0;
}

}  // namespace

// None of these sockets receives anything. One that is missing, as on a host without IPv6, fails each send.
RejectSender::RejectSender()
    : frames_(socket(AF_PACKET, raw_socket, 0)),
      ipv4_(socket(AF_INET, raw_socket, IPPROTO_RAW)),
      ipv6_(socket(AF_INET6, raw_socket, IPPROTO_RAW)) {}

bool RejectSender::send(const std::string& device, std::span<uint8_t> frame, size_t ip_offset) const {
    ifreq request{};
    device.copy(request.ifr_name, IFNAMSIZ - 1);
    // Asked for an unknown name, the next call would wait for modprobe. This one fails at once.
    if (setsockopt(ipv4_.get(), SOL_SOCKET, SO_BINDTODEVICE, request.ifr_name, IFNAMSIZ) != 0) return false;
    if (ioctl(frames_.get(), SIOCGIFINDEX, &request) != 0) return false;
    const int interface = request.ifr_ifindex;
    if (ioctl(frames_.get(), SIOCGIFHWADDR, &request) != 0) return false;

    const char* own_mac = request.ifr_hwaddr.sa_data;
    const bool is_for_this_host = std::memcmp(frame.data(), own_mac, ETH_ALEN) == 0;
    const bool has_mac = be32(frame, 0) != 0 || be16(frame, 4) != 0;  // raw IP and loopback have none
    if (request.ifr_hwaddr.sa_family == ARPHRD_ETHER && has_mac && !is_for_this_host) {
        // With the far end's MAC, a switch would send that end's traffic here.
        std::memcpy(&frame[ETH_ALEN], own_mac, ETH_ALEN);
        return send_frame(interface, frame);
    }
    const std::span<const uint8_t> packet = frame.subspan(ip_offset);
    return packet[0] >> 4 == 6 ? send_ipv6(interface, packet) : send_ipv4(interface, packet);
}

bool RejectSender::send_frame(int interface, std::span<const uint8_t> frame) const {
    sockaddr_ll address{};
    address.sll_family = AF_PACKET;
    address.sll_ifindex = interface;
    return send_to(frames_, frame, address);
}

// The frame's padding is left out, because the kernel takes the packet's length from what it is given.
bool RejectSender::send_ipv4(int interface, std::span<const uint8_t> packet) const {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    std::memcpy(&address.sin_addr, &packet[16], sizeof address.sin_addr);
    return bind_to_interface(ipv4_, interface) && send_to(ipv4_, packet.first(be16(packet, 2)), address);
}

bool RejectSender::send_ipv6(int interface, std::span<const uint8_t> packet) const {
    sockaddr_in6 address{};
    address.sin6_family = AF_INET6;
    std::memcpy(&address.sin6_addr, &packet[24], sizeof address.sin6_addr);
    return bind_to_interface(ipv6_, interface) && send_to(ipv6_, packet, address);
}

}  // namespace idslb
