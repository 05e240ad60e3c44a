#include "packet/wrappers.hpp"

#include "packet/checksum.hpp"

namespace idslb::wrappers {
namespace {

constexpr Header malformed{Header::malformed};

Header carrying(Bytes bytes, size_t size, uint16_t type, uint32_t id = 0) {
    return size < bytes.size() ? Header{Header::carries, size, type, id} : malformed;
}

uint16_t type_of_ip(uint8_t first_byte) {
    return first_byte >> 4 == 4 ? ETH_P_IP : first_byte >> 4 == 6 ? ETH_P_IPV6 : 0;
}

// For tunnels whose ends agree in private on where the payload starts. Lengths leave room for padding and
// an FCS, and IPv4 has its checksum, so other bytes seldom pass.
bool looks_like_ip(Bytes bytes) {
    constexpr size_t most_padding = 32;
    if (bytes.size() < 20 || type_of_ip(bytes[0]) == 0) return false;
    const bool ipv6 = bytes[0] >> 4 == 6;
    const size_t header = ipv6 ? 40 : size_t{bytes[0] & 0xfU} * 4;
    const size_t total = ipv6 ? header + be16(bytes, 4) : be16(bytes, 2);
    if (header < 20 || total < header || total > bytes.size()) return false;
    return ipv6 ? bytes.size() - total <= most_padding : internet_checksum(bytes.first(header)) == 0;
}

bool looks_like_frame(Bytes bytes, size_t start = 0) {
    // With the two address lengths, so that no MAC address before an IP header can pass for it.
    constexpr uint64_t arp_for_ipv4 = 0x0806'0001'0800'0604;
    for (size_t at = start + 12; at <= start + 20 && at + 8 <= bytes.size(); at += 4) {
        const uint16_t type = be16(bytes, at);
        if (type == ETH_P_ARP) return be64(bytes, at) == arp_for_ipv4;
        if (type != ETH_P_8021Q && type != ETH_P_8021AD)
            return type == type_of_ip(bytes[at + 2]) && looks_like_ip(bytes.subspan(at + 2));
    }
    return false;
}

// A cookie of 0, 4 or 8 bytes and a sublayer of 0 or 4 may come first. With two readings, a sender could
// show Suricata one packet and the receiver another.
Header l2tp_session(Bytes bytes, size_t start) {
    Header found;
    for (size_t size = start; size <= start + 12; size += 4) {
        if (!looks_like_frame(bytes, size)) continue;
        if (found.kind == Header::carries) return malformed;
        found = {Header::carries, size};
    }
    return found;
}

Header l2tp_version_2(Bytes bytes) {
    constexpr uint8_t has_length = 0x40, has_sequence = 0x08, has_offset = 0x02;
    size_t at = 6 + ((bytes[0] & has_length) != 0 ? 2 : 0) + ((bytes[0] & has_sequence) != 0 ? 4 : 0);
    if ((bytes[0] & has_offset) != 0 && at + 2 <= bytes.size()) at += size_t{2} + be16(bytes, at);
    if (at + 4 > bytes.size()) return malformed;
    if (be16(bytes, at) == 0xff03) at += 2;  // PPP's address and control
    const bool compressed = (bytes[at] & 1) != 0;
    const uint16_t protocol = compressed ? bytes[at] : be16(bytes, at);
    if (protocol != 0x21 && protocol != 0x57) return {};
    return carrying(bytes, at + (compressed ? 1 : 2), protocol == 0x21 ? ETH_P_IP : ETH_P_IPV6);
}

// An IEEE 802.11 data frame with a SNAP header. Some access points swap the frame control's two bytes.
Header wireless_data(Bytes bytes, size_t start) {
    constexpr uint64_t snap = 0xaaaa03000000;
    if (start + 2 > bytes.size()) return malformed;
    for (const size_t first : {0, 1}) {
        const uint8_t type = bytes[start + first];
        const uint8_t flags = bytes[start + (first ^ 1)];
        const size_t quality_of_service = (type & 0x80) == 0 ? 0 : (flags & 0x80) == 0 ? 2 : 6;
        const size_t at = start + 24 + ((flags & 3) == 3 ? 6 : 0) + quality_of_service;
        if ((type & 0x0f) == 0x08 && at + 8 <= bytes.size() && be64(bytes, at) >> 16 == snap)
            return carrying(bytes, at + 8, be16(bytes, at + 6));
    }
    return {};
}

}  // namespace

// Each direction has a tunnel id of its own, here and in L2TP.
Header gtp_u(Bytes bytes) {
    constexpr uint8_t version_1 = 0x30, user_data = 255, has_extension = 0x04;
    if (bytes.size() < 8 || (bytes[0] & 0xf0) != version_1 || bytes[1] != user_data) return {};
    size_t size = (bytes[0] & 7) != 0 ? 12 : 8;
    if (size > bytes.size()) return malformed;
    while ((bytes[0] & has_extension) != 0 && bytes[size - 1] != 0) {
        if (size == bytes.size() || bytes[size] == 0) return malformed;
        size += size_t{bytes[size]} * 4;
        if (size > bytes.size()) return malformed;
    }
    if (size == bytes.size()) return {};
    const uint16_t type = type_of_ip(bytes[size]);
    if (!looks_like_ip(bytes.subspan(size)) && looks_like_frame(bytes, size)) return {Header::carries, size};
    return type != 0 ? Header{Header::carries, size, type} : Header();
}

Header erspan3(Bytes bytes) {
    constexpr unsigned ethernet = 0, ip = 2;
    if (bytes.size() < 12 || bytes[0] >> 4 != 2) return malformed;
    const size_t size = (bytes[11] & 1) != 0 ? 20 : 12;
    const unsigned payload = bytes[10] >> 2 & 0x1f;
    const uint32_t session = be16(bytes, 2) & 0x3ff;
    if (payload == ethernet) return carrying(bytes, size, ETH_P_TEB, session);
    if (payload != ip) return {};
    if (size >= bytes.size() || type_of_ip(bytes[size]) == 0) return malformed;
    return {Header::carries, size, type_of_ip(bytes[size]), session};
}

Header tzsp(Bytes bytes) {
    constexpr uint8_t padding = 0, end = 1;
    constexpr uint16_t ethernet = 1;
    if (bytes.size() < 4 || bytes[0] != 1 || bytes[1] > 1 || be16(bytes, 2) != ethernet) return {};
    for (size_t at = 4; at + 1 < bytes.size(); at += bytes[at] == padding ? 1 : 2 + bytes[at + 1]) {
        if (bytes[at] == end) return {Header::carries, at + 1};
    }
    return malformed;
}

Header l2tp_over_udp(Bytes bytes) {
    constexpr uint8_t control = 0x80;
    if (bytes.size() < 8 || (bytes[0] & control) != 0) return {};
    const unsigned version = bytes[1] & 0xf;
    return version == 2 ? l2tp_version_2(bytes) : version == 3 ? l2tp_session(bytes, 8) : Header();
}

Header l2tp_over_ip(Bytes bytes) {
    const bool is_control = bytes.size() < 4 || be32(bytes, 0) == 0;
    return is_control ? Header() : l2tp_session(bytes, 4);
}

Header capwap(Bytes bytes) {
    constexpr uint32_t native_frame = 0x100, is_fragment = 0x80, keepalive = 0x08, wifi = 1;
    if (bytes.size() < 8 || bytes[0] != 0) return {};  // 1 is DTLS
    const uint32_t word = be32(bytes, 0);
    const size_t size = size_t{word >> 19} * 4;
    if (size < 8 || (word & keepalive) != 0) return {};
    if ((word & is_fragment) != 0) return {Header::fragment};
    if ((word & native_frame) == 0) return carrying(bytes, size, ETH_P_TEB);
    return (word >> 9 & 0x1f) == wifi ? wireless_data(bytes, size) : Header();
}

Header gre_in_udp(Bytes bytes) {
    constexpr uint16_t routing = 0x4000, version = 0x0007;
    if (bytes.size() < 4 || (be16(bytes, 0) & (routing | version)) != 0) return {};
    switch (be16(bytes, 2)) {
        case ETH_P_IP:
        case ETH_P_IPV6:
        case ETH_P_8021Q:
        case ETH_P_TEB:
        case ETH_P_ERSPAN:
        case ETH_P_ERSPAN2: return {Header::carries};
        default: return {};
    }
}

Header e_tag(Bytes bytes) {
    return bytes.size() < 8 ? malformed : carrying(bytes, 8, be16(bytes, 6));
}

// Where Suricata's own reading, as IP or with a control word, makes sense, that one stands.
Header pseudowire(Bytes bytes) {
    if (!looks_like_frame(bytes) || looks_like_ip(bytes) ||
        (bytes[0] >> 4 == 0 && looks_like_frame(bytes, 4)))
        return {};
    return {Header::carries};
}

bool carries_ip_or_arp(const Header& header, Bytes bytes) {
    if (header.kind != Header::carries) return false;
    return header.type == ETH_P_TEB ? looks_like_frame(bytes, header.size)
                                    : looks_like_ip(bytes.subspan(header.size));
}

}  // namespace idslb::wrappers
