#include "packet/capture/link_types.hpp"

#include <linux/if_ether.h>
#include <pcap/dlt.h>

#include <algorithm>

namespace idslb {
namespace {

// Raw IP has one number in files, and others in libpcap's answers and in old files.
constexpr uint32_t link_raw = 101;
constexpr uint32_t link_raw_of_openbsd = 14;

struct LinkPayload {
    Bytes bytes;
    uint16_t type = 0;
    Bytes sender{};  // its Ethernet address
};

LinkPayload raw_ip(Bytes packet) {
    return {packet, !packet.empty() && packet[0] >> 4 == 6 ? uint16_t{ETH_P_IPV6} : uint16_t{ETH_P_IP}};
}

LinkPayload after_header(Bytes packet, size_t size, size_t type_at) {
    return packet.size() < size ? LinkPayload() : LinkPayload{packet.subspan(size), be16(packet, type_at)};
}

LinkPayload cooked(Bytes packet, size_t size, size_t type_at, size_t address_at) {
    LinkPayload payload = after_header(packet, size, type_at);
    if (packet.size() >= size && packet[address_at - 1] == ETH_ALEN)
        payload.sender = packet.subspan(address_at, ETH_ALEN);
    return payload;
}

// The address family's number and byte order depend on the system that wrote the file.
LinkPayload loopback(Bytes packet) {
    if (packet.size() < 4) return {};
    const unsigned family = packet[0] | packet[3];
    const bool is_ip =
        family == 2 || family == 10 || family == 23 || family == 24 || family == 28 || family == 30;
    return is_ip ? raw_ip(packet.subspan(4)) : LinkPayload{packet.subspan(4)};
}

LinkPayload point_to_point(Bytes packet) {
    constexpr uint16_t type_ppp = 0x880b;
    if (packet.size() < 4) return {};
    if ((packet[0] & 0x7f) == 0x0f) return after_header(packet, 4, 2);  // Cisco's HDLC
    const Bytes rest = packet.subspan(packet[0] == 0xff ? 2 : 0);
    const size_t size = (rest[0] & 1) != 0 ? 1 : 2;
    const uint16_t protocol = size == 1 ? rest[0] : be16(rest, 0);
    if (protocol == 0x21 || protocol == 0x57) return raw_ip(rest.subspan(size));
    return protocol == 0x281 ? LinkPayload{rest.subspan(size), ETH_P_MPLS_UC} : LinkPayload{rest, type_ppp};
}

std::optional<LinkPayload> payload_of(uint32_t link_type, Bytes packet) {
    switch (link_type) {
        case DLT_LINUX_SLL: return cooked(packet, 16, 14, 6);
        case DLT_LINUX_SLL2: return cooked(packet, 20, 0, 12);
        case link_raw:
        case link_raw_of_openbsd:
        case DLT_RAW:
        case DLT_IPV4:
        case DLT_IPV6: return raw_ip(packet);
        case DLT_NULL:
        case DLT_LOOP: return loopback(packet);
        case DLT_PPP:
        case DLT_PPP_SERIAL: return point_to_point(packet);
        case DLT_PPP_WITH_DIR: return point_to_point(packet.subspan(packet.empty() ? 0 : 1));
        case DLT_C_HDLC: return after_header(packet, 4, 2);
        default: return std::nullopt;
    }
}

}  // namespace

std::optional<Bytes> as_ethernet(uint32_t link_type, Bytes packet, std::vector<uint8_t>& buffer) {
    if (link_type == DLT_EN10MB) return packet;
    const auto payload = payload_of(link_type, packet);
    if (!payload) return std::nullopt;
    buffer.assign(ETH_HLEN, 0);
    std::ranges::copy(payload->sender, &buffer[ETH_ALEN]);
    put_be16(buffer, ETH_HLEN - 2, payload->type);
    buffer.insert(buffer.end(), payload->bytes.begin(), payload->bytes.end());
    return buffer;
}

}  // namespace idslb
