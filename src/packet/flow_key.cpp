#include "packet/flow_key.hpp"

#include <arpa/inet.h>
#include <endian.h>

namespace idslb {

std::string FlowName::address(unsigned end) const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (key.is_ipv6()) {
        const Ipv6Address wire{htobe64(ipv6.at(end)[0]), htobe64(ipv6.at(end)[1])};
        return inet_ntop(AF_INET6, wire.data(), text.data(), text.size());
    }
    const uint32_t wire = htobe32(key.ipv4(end));
    return inet_ntop(AF_INET, &wire, text.data(), text.size());
}

std::string FlowName::endpoint(unsigned end) const {
    if (key.port(0) == 0 && key.port(1) == 0) return address(end);
    return (key.is_ipv6() ? "[" + address(end) + "]" : address(end)) + ":" + std::to_string(key.port(end));
}

std::string FlowName::protocol() const {
    if (kind != ip) return kind == arp ? "arp" : "not-ip";
    switch (key.protocol()) {
        case IPPROTO_TCP: return "tcp";
        case IPPROTO_UDP: return "udp";
        case IPPROTO_SCTP: return "sctp";
        case IPPROTO_ICMP: return "icmp";
        case IPPROTO_ICMPV6: return "icmp6";
        case IPPROTO_GRE: return "gre";
        case IPPROTO_ESP: return "esp";
        default: return std::to_string(key.protocol());
    }
}

}  // namespace idslb
