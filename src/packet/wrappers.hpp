#pragma once

#include <linux/if_ether.h>

#include <array>

#include "packet/bytes.hpp"

// The headers of tunnels that Suricata cannot read. Each function takes all that follows the header before.
namespace idslb::wrappers {

inline constexpr uint16_t gtp_u_port = 2152;
inline constexpr uint16_t tzsp_port = 37008;
inline constexpr uint16_t l2tp_port = 1701;
inline constexpr uint16_t capwap_data_port = 5247;
inline constexpr uint16_t gre_port = 4754;
inline constexpr std::array udp_ports{gtp_u_port, tzsp_port, l2tp_port, capwap_data_port, gre_port};

struct Header {
    enum Kind : uint8_t {
        other,  // the tunnel's own signalling, a payload that is not IP or Ethernet, or no tunnel at all
        malformed,
        fragment,  // by the tunnel's own means
        carries
    };

    Kind kind = other;
    size_t size = 0;            // at most that of the input
    uint16_t type = ETH_P_TEB;  // the ethertype of what it carries
    uint32_t id = 0;            // only if both directions share it
};

Header gtp_u(Bytes bytes);          // 3GPP TS 29.281
Header erspan3(Bytes bytes);        // draft-foschiano-erspan-03
Header tzsp(Bytes bytes);           // version 1
Header l2tp_over_udp(Bytes bytes);  // RFC 2661 and RFC 3931
Header l2tp_over_ip(Bytes bytes);   // RFC 3931
Header capwap(Bytes bytes);         // RFC 5415 and RFC 5416
Header gre_in_udp(Bytes bytes);     // RFC 8086; its size is 0, as GRE follows
Header e_tag(Bytes bytes);          // IEEE 802.1BR
Header pseudowire(Bytes bytes);     // RFC 4448 with no control word, after the last MPLS label

// `header` is what one of those made of `bytes`.
bool carries_ip_or_arp(const Header& header, Bytes bytes);

}  // namespace idslb::wrappers
