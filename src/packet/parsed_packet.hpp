#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "packet/flow_key.hpp"

namespace idslb {

namespace tcp {
inline constexpr uint8_t fin = 0x01, syn = 0x02, rst = 0x04, psh = 0x08, ack = 0x10;

inline bool is_syn(uint8_t flags) {
    return (flags & (syn | ack | rst)) == syn;
}
inline bool is_syn_ack(uint8_t flags) {
    return (flags & (syn | ack | rst)) == (syn | ack);
}
}  // namespace tcp

enum class Layer : uint8_t {
    vlan,
    vntag,
    pbb,
    dce,
    nsh,
    mpls,
    pppoe,
    ipv6_extension,
    ip_in_ip,
    gre,
    erspan,
    vxlan,
    geneve,
    teredo,
    // Wrappers: Suricata sees inside these only if we unwrap them.
    gtp_u,
    erspan3,
    tzsp,
    l2tp,
    capwap,
    gre_in_udp,
    e_tag,
    pseudowire
};
inline constexpr auto layer_names = std::to_array<std::string_view>(
    {"vlan",     "vn-tag", "802.1ah", "dce",        "nsh",     "mpls",      "pppoe", "ipv6-extension",
     "ip-in-ip", "gre",    "erspan",  "vxlan",      "geneve",  "teredo",    "gtp-u", "erspan3",
     "tzsp",     "l2tp",   "capwap",  "gre-in-udp", "802.1br", "pseudowire"});
inline constexpr size_t first_wrapper = static_cast<size_t>(Layer::gtp_u);
inline constexpr auto wrapper_names = std::span(layer_names).subspan<first_wrapper>();

constexpr uint32_t bit_of(Layer layer) {
    return 1U << static_cast<unsigned>(layer);
}

// A part of a frame that is a packet by itself.
struct InnerPacket {
    uint16_t offset;
    uint16_t length;
    uint16_t type;  // its ethertype; ETH_P_TEB for a whole frame
    uint16_t depth;
};

enum class Defect : uint8_t { none, truncated, bad_header, too_deep };
inline constexpr auto defect_names =
    std::to_array<std::string_view>({"none", "truncated", "bad_header", "too_deep"});

// Protocols that keep a link alive, and that an operator may exempt from waiting for a verdict.
enum class Keepalive : uint8_t { none, lacp, lldp, stp, arp, bfd };
inline constexpr auto keepalive_names =
    std::to_array<std::string_view>({"", "lacp", "lldp", "stp", "arp", "bfd"});

struct Fragment {
    uint64_t datagram;  // a digest of what Suricata reassembles by
    uint16_t address_fold;
    uint16_t offset;
    uint16_t length;
    uint16_t data_offset;  // in the frame
    bool more;
};

// Plain packets fill only the fields up to `details`, so that they touch one cache line.
struct ParsedPacket {
    enum Trait : uint8_t {
        not_ip = 1,
        // Goes where the key's flow goes but is no part of it: an ICMP error, a packet with a
        // defect, or a tunnel packet with no IP inside. Always inspected.
        related = 2,
        fragmented = 4,
        detailed = 8,     // `details` is filled
        unwrapped = 128,  // Suricata is to get `details.inner`
    };
    // The traits of a packet that is an ordinary part of its flow.
    static constexpr uint8_t ordinary = detailed | unwrapped;

    struct Details {
        uint32_t layers;      // a bit for each Layer
        uint16_t outer_fold;  // of the outermost address pair, which is what a NIC hashes
        Defect defect;
        Keepalive keepalive;
        uint8_t fragment_count;
        // A wrapper that was left on, as the settings say or because it came in fragments. vlan is none.
        Layer left_on;
        InnerPacket inner;
        // The frame as it was on the watched wire, which is inside a mirror's tunnel, and its first IP
        // header.
        uint16_t wire_frame;
        uint16_t wire_ip;
        uint16_t later_fragment_bytes;      // once it has its flow: its data, unless it is the first
        std::array<Fragment, 2> fragments;  // outermost first
    };

    FlowKey key;
    uint16_t address_fold;  // all that symmetric RSS sees of the key's address pair
    uint16_t ip_offset;
    uint16_t transport_offset;
    uint16_t payload_offset;
    uint16_t payload_length;
    uint8_t direction;
    uint8_t tcp_flags;
    uint8_t traits;
    Details details;
    Ipv6Pair ipv6;  // if key.is_ipv6()

    bool has(Trait trait) const { return (traits & trait) != 0; }
    bool has(Layer layer) const { return has(detailed) && (details.layers & bit_of(layer)) != 0; }
    bool is_still_wrapped() const { return has(detailed) && details.left_on != Layer::vlan; }
    Defect defect() const { return has(detailed) ? details.defect : Defect::none; }
    // A first fragment that ends inside a header is short, not broken.
    bool is_malformed() const {
        return defect() != Defect::none && !(has(fragmented) && defect() == Defect::truncated);
    }
    // The end that opened the flow, if this is the first packet seen of it.
    uint8_t initiator() const { return tcp::is_syn_ack(tcp_flags) ? direction ^ 1 : direction; }
    void give_up_on_fragments() {
        details.fragment_count = 0;
        traits |= related;
    }
    FlowName name() const {
        if (has(not_ip))
            return {key, {}, details.keepalive == Keepalive::arp ? FlowName::arp : FlowName::not_ip};
        return {key, key.is_ipv6() ? ipv6 : Ipv6Pair{}};
    }
};

}  // namespace idslb
